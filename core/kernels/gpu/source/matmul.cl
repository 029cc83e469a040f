// The products that the vendor's library does not take. A work-group makes a square tile of one [M, N] result, from
// tiles of the operands that pass through local memory.

KERNEL KERNEL_NAME(PARAMETERS) {
  SHARED T left[TILE][TILE];
  SHARED T right[TILE][TILE];
  const int y = LOCAL_ID / TILE;
  const int x = LOCAL_ID % TILE;
  const idx down = (M + TILE - 1) / TILE;
  const idx across = (N + TILE - 1) / TILE;
  const idx batch = GROUP_ID / (down * across);
  const idx row = GROUP_ID / across % down * TILE + y;
  const idx col = GROUP_ID % across * TILE + x;

  T total = 0;
  for (idx start = 0; start < K; start += TILE) {
    left[y][x] = row < M && start + x < K ? LEFT(batch, row, start + x) : 0;
    right[y][x] = col < N && start + y < K ? RIGHT(batch, start + y, col) : 0;
    BARRIER();
    T part = 0;
    for (int k = 0; k < TILE; ++k) part = ADD(part, MUL(left[y][k], right[k][x]));
    total = ADD(total, part);
    BARRIER();
  }
  if (row >= M || col >= N) return;
  const idx place = (batch * M + row) * N + col;
  OUT[place] = ACCUMULATES ? ADD(OUT[place], total) : total;
}
