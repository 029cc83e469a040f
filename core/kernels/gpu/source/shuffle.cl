// Turns COUNT random words into the permutation of cpu/random.cpp. Each swap depends on those before it, so one
// work-item makes them all.

KERNEL KERNEL_NAME(PARAMETERS) {
  if (GLOBAL_ID != 0) return;
  for (idx i = 0; i < COUNT; ++i) {
    const idx other = (idx)u64_high_product((u64)i + 1, (u64)ORDER[i]);
    ORDER[i] = ORDER[other];
    ORDER[other] = i;
  }
}
