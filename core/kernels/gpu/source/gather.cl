// Copies to each of COUNT elements the one of SIZE that its index names. An index that is out of range gives 0.

KERNEL KERNEL_NAME(PARAMETERS) {
  const idx i = GLOBAL_ID;
  if (i >= COUNT) return;
  const i64 index = INDEX(i);
  const T value = index < -SIZE || index >= SIZE ? 0 : SOURCE(i, (idx)(index < 0 ? index + SIZE : index));
  WRITE(i, value);
}
