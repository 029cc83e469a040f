// The launches of rows.cl that read the data, for an op whose ROWS are the columns of a matrix, as the channels of
// channels-last images are. LANES items lie side by side with a pack of columns each, and the rest of the group lies
// below them. Each item reads SPAN packs at a time, and together those are a tile. SPLITS groups take turns.

KERNEL KERNEL_NAME(PARAMETERS) {
  const int slot = LOCAL_ID >> LOG_LANES;
  const int slots = GROUP_SIZE >> LOG_LANES;
  const idx split = (idx)((u32)GROUP_ID / (u32)BLOCKS);
  const idx first = ((GROUP_ID - split * BLOCKS) * LANES + (LOCAL_ID & (LANES - 1))) * PACK;
  const bool is_real = first < ROWS;

  Row rows[PACK];
  Summary sums[PACK];
  EACH(e, PACK) {
    const idx index = is_real ? first + e : 0;
    Row row = {0};
    sums[e] = no_summary();
#if MEASURES || CONCLUDES
    BEGIN(row, index);
#else
    row = CONCLUSIONS[index];
#endif
#if CONCLUDES
    CONCLUDE(row, sums[e], index, is_real && split == 0 && slot == 0);
#endif
    rows[e] = row;
  }

  for (idx turn = split; is_real && turn < TILES; turn += SPLITS) {
    // The tiles that were measured last are the likeliest to be in the cache still.
    const idx top = (WRITES ? TILES - 1 - turn : turn) * SPAN * slots + slot;
    if (top >= LENGTH) continue;
    const idx count = (LENGTH - top + slots - 1) >> u32_ones(slots - 1);  // of its packs from here to the end
    const u32 inside = (1u << (count < SPAN ? (int)count : SPAN)) - 1;
    T x[SPAN][PACK];
    T g[SPAN][PACK];
    EACH(k, SPAN) {
      // Past the end the last pack is read again, so that no branch comes between the loads.
      const idx at = min(top + k * slots, LENGTH - 1) * ROWS + first;
      READ_X(x[k], at);
      READ_G(g[k], at);
    }
#if MEASURES
    EACH(e, PACK) {
      T own_x[SPAN];
      T own_g[SPAN];
      EACH(k, SPAN) own_x[k] = x[k][e], own_g[k] = g[k][e];
      sums[e] = merged(sums[e], summary_of_some(rows[e], own_x, own_g, inside));
    }
#else
    EACH(k, SPAN) {
      T results[PACK];
      EACH(e, PACK) results[e] = result(rows[e], x[k][e], g[k][e], 1, 0, false);
      WRITE_OUT(results, inside >> k & 1 ? WHOLE_PACK : 0, (top + k * slots) * ROWS + first);
    }
#endif
  }

#if MEASURES
  // The slots fold in halves. A slot's place in `shared` is written once, so each step needs one barrier.
  SHARED Summary shared[PACK][GROUP_SIZE];
  for (int gap = GROUP_SIZE / 2; gap >= LANES; gap /= 2) {
    if (LOCAL_ID >= gap && LOCAL_ID < 2 * gap) {
      EACH(e, PACK) shared[e][LOCAL_ID] = sums[e];
    }
    BARRIER();
    if (LOCAL_ID < gap) {
      EACH(e, PACK) sums[e] = merged(sums[e], shared[e][LOCAL_ID + gap]);
    }
  }
  if (is_real && slot == 0) {
    EACH(e, PACK) PARTIALS[split * ROWS + first + e] = sums[e];
  }
#endif
}
