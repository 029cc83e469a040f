// The running fold along each of LINES lines of LENGTH elements. A group goes through its chunk in tiles of BATCH
// elements for each work-item. Where groups share a line, either reduce.cl has left the total of each chunk in
// PARTIALS, or a chunk is one tile, and the groups tell one another their totals through the CHAIN.

// Gives the fold of what the earlier items of the line brought, and sets `all` to that of every item. Those in one warp
// scan by doubling, and then each item goes through the warps' totals.
INLINE Total scan_lanes(LOCAL Total* totals, Total own, Place place, int lanes, Total* all) {
  const int in_warp = place.step >= 32 ? 1 : lanes * place.step < 32 ? lanes : 32 / place.step;
  const int rank = place.lane & (in_warp - 1);
  BARRIER();
  totals[LOCAL_ID] = own;
  EACH(level, 5) {
    const int gap = 1 << level;
    WARP_BARRIER();
    if (rank >= gap) own = combine(totals[LOCAL_ID - gap * place.step], own);
    WARP_BARRIER();
    totals[LOCAL_ID] = own;
  }
  BARRIER();
  Total before = total_of(NEUTRAL);
  *all = before;
  for (int last = in_warp - 1; last < lanes; last += in_warp) {
    *all = combine(*all, totals[LOCAL_ID + (last - place.lane) * place.step]);
    if (last < place.lane) before = *all;
  }
  return rank == 0 ? before : combine(before, totals[LOCAL_ID - place.step]);
}

#ifdef CHAIN
// A link is two words that start as zeros. Each gets half of a total and a bit that says so, so no fence is needed.
typedef union {
  Total total;
  u32 halves[2];
} Link;

INLINE void publish(volatile GLOBAL u64* words, Total total) {
  Link link;
  link.halves[1] = 0;
  link.total = total;
  EACH(k, 2) words[k] = (u64)1 << 32 | link.halves[k];
}

INLINE Total await(volatile GLOBAL u64* words) {
  u64 first = 0, second = 0;
  while (first == 0 || second == 0) {
    first = words[0];
    second = words[1];
  }
  Link link;
  link.halves[0] = (u32)first;
  link.halves[1] = (u32)second;
  return link.total;
}
#endif

// Turns the terms into their running totals, from `before` on.
INLINE void run_through(T* terms, Total before, bool exclusive) {
#ifdef IS_FLOAT32_SUM
  const T start = value_of(before, 1);
  T sums[BATCH + 1] = {NEUTRAL};
  EACH(k, BATCH) sums[k + 1] = sums[k] + terms[k];
  if (isfinite(start + sums[BATCH])) {
    EACH(k, BATCH) terms[k] = start + (exclusive ? sums[k] : sums[k + 1]);
    return;
  }
#endif
  EACH(k, BATCH) {
    const Total next = combine(before, total_of(terms[k]));
    terms[k] = value_of(exclusive ? before : next, 1);
    before = next;
  }
}

#if PACK > 1
// The tile goes to and from memory in packs, which run as the items do. In memory they may run BACKWARD.
typedef PACK_OF(T) Pack;
#define PACKS (GROUP_SIZE * BATCH / PACK)
#define EACH_PACK EACH(round, (BATCH + PACK - 1) / PACK)
// Declares the item's pack p of that round, and its lowest element in memory as element j of a line.
#define LOCATE_PACK                                                                                                   \
  const int p = round * GROUP_SIZE + LOCAL_ID;                                                                        \
  const int slot = PACKS_ALONG_ROWS ? (p * PACK >> LANE_BITS) / BATCH : p * PACK & (place.step - 1);                  \
  const idx own_line = line - place.slot + slot;                                                                      \
  const idx j = start + (PACKS_ALONG_ROWS ? p * PACK - slot * LANES * BATCH : (p * PACK << LANE_BITS) / GROUP_SIZE) + \
                (BACKWARD ? PACK - 1 : 0);                                                                            \
  const bool is_inside = p < PACKS && own_line < LINES && j < end

INLINE Pack turned(Pack pack) {
  Pack result;
  EACH(e, PACK) result.at[e] = pack.at[BACKWARD ? PACK - 1 - e : e];
  return result;
}
#endif

KERNEL KERNEL_NAME(PARAMETERS) {
  SHARED Total totals[GROUP_SIZE];
#if PACK > 1
  SHARED Pack packs[PACKS];
  LOCAL T* const tile = (LOCAL T*)packs;
#else
  SHARED T tile[GROUP_SIZE * BATCH];
#endif
  const Place place = place_of(LANE_BITS, ALONG_ROWS, OVER_TILES(GROUP_ID), TILES);
  const idx line = place.line;
  const bool active = line < LINES;
  const idx begin = place.split * CHUNK;
  const idx end = begin + CHUNK < LENGTH ? begin + CHUNK : LENGTH;
  // Memory is read and written across the items, and the tile turns that into a run for each.
  LOCAL T* const of_line = tile + (ALONG_ROWS ? place.slot * LANES * BATCH : place.slot);
  LOCAL T* const spread = of_line + place.lane * place.step;
  LOCAL T* const run_of_item = of_line + place.lane * BATCH * place.step;

  // An exclusive sum starts from the sum of no elements, which is +0.
  Total carry = total_of(EXCLUSIVE ? NEUTRAL + 0 : NEUTRAL);
#ifdef PARTIALS
  for (idx k = place.lane; active && k < place.split; k += LANES) carry = combine(carry, PARTIALS[line * SPLITS + k]);
  scan_lanes(totals, carry, place, LANES, &carry);
#endif

  idx start = begin;
  do {
    T terms[BATCH];
#if PACK > 1
    Pack loaded[(BATCH + PACK - 1) / PACK];
    EACH_PACK {
      LOCATE_PACK;
      EACH(e, PACK) loaded[round].at[e] = NEUTRAL;
      if (is_inside) loaded[round] = *(GLOBAL const Pack*)&X(own_line, j);
    }
    EACH_PACK {
      LOCATE_PACK;
      if (p < PACKS) packs[p] = turned(loaded[round]);
    }
#else
    const idx first = start + place.lane;
    const idx stop = active ? end : 0;
    EACH(k, BATCH) terms[k] = first + k * LANES < stop ? X(line, first + k * LANES) : NEUTRAL;
    EACH(k, BATCH) spread[k * LANES * place.step] = terms[k];
#endif
    BARRIER();
    EACH(k, BATCH) terms[k] = run_of_item[k * place.step];
    Total all;
    const Total before = scan_lanes(totals, total_of_batch(terms), place, LANES, &all);

#ifdef CHAIN
    // Of each LANES chunks, the last publishes the total of the line so far, and the others their own. So a group needs
    // at most one link for each lane, and always the same ones, whichever come first.
    const int position = (int)(place.split & (LANES - 1));
    const bool publishes = active && place.lane == 0;
    GLOBAL u64* const links = CHAIN + 2 * (line * SPLITS + place.split);
    if (publishes && position < LANES - 1) publish(links, all);
    const int back = position + 1 - place.lane;
    if (active && back > 0 && back <= place.split) carry = combine(carry, await(links - 2 * back));
    scan_lanes(totals, carry, place, LANES, &carry);
    if (publishes && position == LANES - 1) publish(links, combine(carry, all));
#endif

    run_through(terms, combine(carry, before), EXCLUSIVE);
    carry = combine(carry, all);
    EACH(k, BATCH) run_of_item[k * place.step] = terms[k];
    BARRIER();
#if PACK > 1
    EACH_PACK {
      LOCATE_PACK;
      if (is_inside) *(GLOBAL Pack*)&OUT(own_line, j) = turned(packs[p]);
    }
#else
    EACH(k, BATCH) {
      if (first + k * LANES < stop) OUT(line, first + k * LANES) = spread[k * LANES * place.step];
    }
#endif
#ifdef CHAIN
    break;
#endif
    start += LANES * BATCH;
  } while (start < end);
}
