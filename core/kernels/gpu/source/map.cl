// Runs STATEMENTS on each of COUNT elements of the INPUTS, and stores the variables that OUTPUT lists. The first
// PACKED_GROUPS groups take whole packs, and the others one element for each item. An item reads RARE_INPUTS only if
// one of its elements IS_RARE.

#define SPAN (GROUP_SIZE * ROUNDS * PACK)

#define FIRST_OF_ROUND (GROUP_ID * SPAN + (round * GROUP_SIZE + LOCAL_ID) * PACK)

KERNEL KERNEL_NAME(PARAMETERS) {
#if ROUNDS * PACK > 1
  if (GROUP_ID < PACKED_GROUPS) {
    INPUTS(DECLARE_PACKS) RARE_INPUTS(DECLARE_PACKS) OUTPUT(DECLARE_PACKS) EACH(round, ROUNDS) {
      const idx first = FIRST_OF_ROUND;
      INPUTS(LOAD_PACK)
    }
#ifdef IS_RARE
    bool is_rare = false;
    EACH(round, ROUNDS) EACH(e, PACK) {
      INPUTS(UNPACK)
      is_rare |= IS_RARE;
    }
    if (is_rare) EACH(round, ROUNDS) {
        const idx first = FIRST_OF_ROUND;
        RARE_INPUTS(LOAD_PACK)
      }
#endif
    EACH(round, ROUNDS) {
      const idx first = FIRST_OF_ROUND;
      EACH(e, PACK) {
        const idx i = first + e;
        INPUTS(UNPACK) RARE_INPUTS(UNPACK) STATEMENTS;
        OUTPUT(REPACK)
      }
      OUTPUT(STORE_PACK)
    }
    return;
  }
  const idx first = GLOBAL_ID + PACKED_GROUPS * (SPAN - GROUP_SIZE);
#else
  const idx first = GLOBAL_ID;
#endif
  const idx i = first;
  const int e = 0;
  if (i >= COUNT) return;
  INPUTS(LOAD_ONE) RARE_INPUTS(LOAD_ONE) STATEMENTS;
  OUTPUT(STORE_ONE)
}
