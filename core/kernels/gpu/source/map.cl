// Writes EXPRESSION of the inputs, which READ names x, y, z and w, to each of COUNT elements. A group takes ITEMS
// rounds of neighbouring elements.

KERNEL run(PARAMETERS) {
  for (int round = 0; round < ITEMS; ++round) {
    const idx i = (GROUP_ID * ITEMS + round) * GROUP_SIZE + LOCAL_ID;
    if (i >= COUNT) return;
    READ(i);
    const T value = EXPRESSION;
    WRITE(i, value);
  }
}
