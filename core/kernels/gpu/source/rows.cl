// Sums up each of ROWS rows of LENGTH elements, and writes a result for each element from that. The file before this
// one gives the op:
//
//   BEGIN(row, index)                       starts the `Row`, which holds what the elements of a row share
//   summary_of(row, x, g, inside)           the `Summary` of SPAN elements. Those whose bits are not set have a g of 0,
//   NEUTRAL_X(first)                        and this x, given the first one
//   no_summary(), merged(a, b)
//   CONCLUDE(row, summary, index, reports)  completes the `Row`; one item `reports` whatever else is due
//   result(row, x, g, weight, bias, is_label)
//
// LANES items share a row. Each reads ITEMS packs at a time, and together those are a tile. A row of one tile is HELD
// in registers, and so read once. If SPLITS groups share a row, they take its tiles in turn, and there are three
// launches: the first MEASURES into PARTIALS, the second FOLDS and CONCLUDES those into CONCLUSIONS, and the third
// WRITES.

#define WORDS ((int)(sizeof(Summary) / sizeof(u32)))

INLINE Summary summary_of_lane(LOCAL u32* exchange, Summary own, int lane) {
  union {
    Summary summary;
    u32 words[WORDS];
  } both;
  both.summary = own;
  EACH(i, WORDS) both.words[i] = word_of_lane(exchange, both.words[i], lane & 31);
  return both.summary;
}

// Gives all `lanes` neighbouring items the same merge of their summaries: by shuffles as far as they reach, and from
// there through `shared`.
INLINE Summary across_lanes(LOCAL u32* exchange, LOCAL Summary* shared, Summary sums, int lanes) {
  if (SHUFFLED_LANES > 1) {
    for (int gap = 1; gap < lanes && gap < SHUFFLED_LANES; gap *= 2) {
      sums = merged(sums, summary_of_lane(exchange, sums, LOCAL_ID ^ gap));
    }
    sums = summary_of_lane(exchange, sums, LOCAL_ID & -lanes);
  }
  const int place = LOCAL_ID / SHUFFLED_LANES;
  // PoCL compiles much faster if it knows how many barriers there are.
  for (int gap = 1; gap < (SHUFFLED_LANES > 1 ? lanes / SHUFFLED_LANES : GROUP_SIZE); gap *= 2) {
    BARRIER();
    if (LOCAL_ID % SHUFFLED_LANES == 0) shared[place] = sums;
    BARRIER();
    if (gap * SHUFFLED_LANES < lanes) sums = merged(shared[place & ~gap], shared[place | gap]);
  }
  return sums;
}

// Packs lie at multiples of PACK in memory. If the rows do not, they are RAGGED, and their first and last packs hold
// elements of their neighbours. This gives a bit for each element of the pack at column j that belongs to the row.
INLINE u32 inside_pack(idx j, idx length) {
  if (j >= length) return 0;
  if (!RAGGED) return WHOLE_PACK;
  return (j < 0 ? WHOLE_PACK << (int)-j & WHOLE_PACK : WHOLE_PACK) &
         (length - j < PACK ? (1u << (int)(length - j)) - 1 : WHOLE_PACK);
}

// The column of an item's pack k of a tile. Where that is past the end, the first pack is read in its place, so that no
// branch comes between the loads.
#define COLUMN(tile, k) ((((tile)*ITEMS + (k)) * LANES + lane) * PACK - lead)
#define SAFE_COLUMN(tile, k) (COLUMN(tile, k) < LENGTH ? COLUMN(tile, k) : -lead)

#define READ_TILE(tile)                                         \
  EACH(k, ITEMS) {                                              \
    const idx at = OFFSET(index, SAFE_COLUMN(tile, k));         \
    READ_X(x + k * PACK, at);                                   \
    READ_G(g + k * PACK, at);                                   \
  }                                                             \
  inside = 0;                                                   \
  EACH(k, ITEMS) {                                              \
    inside |= inside_pack(COLUMN(tile, k), length) << k * PACK; \
    WEIGH(tile, k);                                             \
  }

// The gradient of a layer norm takes g times the weight. Before that it may add to the sums of its columns, for which a
// group keeps to one tile and goes through many rows.
#if SUMS_COLUMNS
#define ADD_TO_COLUMN(i) \
  if (is_real) of_columns[i] = with_element(of_columns[i], row, x[i], g[i])
#else
#define ADD_TO_COLUMN(i)
#endif
#if WEIGHS_G
#define WEIGH(tile, k)                         \
  T weights[PACK];                             \
  READ_WEIGHTS(weights, SAFE_COLUMN(tile, k)); \
  EACH(e, PACK) {                              \
    ADD_TO_COLUMN(k* PACK + e);                \
    g[k * PACK + e] *= weights[e];             \
  }
#else
#define WEIGH(tile, k)
#endif

// The place of the label in the pack at column j, or PACK.
#ifdef LABEL
#define PLACE_OF_LABEL(j) (LABEL(row) >= (j) && LABEL(row) < (j) + PACK ? (int)(LABEL(row) - (j)) : PACK)
#else
#define PLACE_OF_LABEL(j) PACK
#endif

KERNEL KERNEL_NAME(PARAMETERS) {
  DECLARE_EXCHANGE;
  SHARED Summary shared[SUMS_COLUMNS ? GROUP_SIZE : GROUP_SIZE / SHUFFLED_LANES];
  const int lane = LOCAL_ID & (LANES - 1);
  const int slots = GROUP_SIZE >> LOG_LANES;
  const idx block = HELD ? GROUP_ID : (idx)((u32)GROUP_ID / (u32)SPLITS);
  const idx split = HELD ? 0 : GROUP_ID - block * SPLITS;
#if SUMS_COLUMNS
  Summary of_columns[SPAN];
  EACH(i, SPAN) of_columns[i] = no_summary();
  for (idx first = block * slots; first < ROWS; first += BLOCKS * slots)
#else
  const idx first = block * slots;
#endif
  {
    // Items past the last row must reach the barriers too. They read that row, and take none of it to be inside.
    const bool is_real = first + (LOCAL_ID >> LOG_LANES) < ROWS;
    const idx index = is_real ? first + (LOCAL_ID >> LOG_LANES) : ROWS - 1;
    const idx lead = RAGGED ? index * LENGTH & (PACK - 1) : 0;
    const idx length = is_real ? LENGTH : -PACK;
    T x[SPAN];
    T g[SPAN];
    u32 inside;
    Row row = {0};
    Summary sums = no_summary();
#if MEASURES || CONCLUDES
    BEGIN(row, index);
#else
    row = CONCLUSIONS[index];
#endif

#if MEASURES
    for (idx tile = split; tile < (HELD ? 1 : TILES); tile += HELD ? 1 : SPLITS) {
      READ_TILE(tile);
      u32 counted = inside;
      EACH(k, ITEMS) { counted &= ~((1u << PLACE_OF_LABEL(COLUMN(tile, k)) & WHOLE_PACK) << k * PACK); }
      if (counted != 0) {
        const Summary some = summary_of_some(row, x, g, counted);
        sums = HELD ? some : merged(sums, some);
      }
    }
#elif FOLDS
    for (idx part = lane; part < PARTS; part += LANES) sums = merged(sums, PARTIALS[part * ROWS + index]);
#endif
#if MEASURES || FOLDS
    sums = across_lanes(exchange, shared, sums, LANES);
#endif

    const bool leads = is_real && lane == 0;
#if CONCLUDES
    CONCLUDE(row, sums, index, leads && split == 0);
    if (FOLDS && leads) CONCLUSIONS[index] = row;
#elif MEASURES
    if (leads) PARTIALS[split * ROWS + index] = sums;
#endif

#if WRITES
    // The tiles that were measured last are the likeliest to be in the cache still.
    for (idx tile = HELD ? 0 : TILES - 1 - split; tile >= 0; tile -= HELD ? 1 : SPLITS) {
#if !HELD || !MEASURES
      READ_TILE(tile);
#endif
      if (inside == 0) continue;
      EACH(k, ITEMS) {
        T weights[PACK];
        T biases[PACK];
        T results[PACK];
        READ_WEIGHTS(weights, SAFE_COLUMN(tile, k));
        READ_BIASES(biases, SAFE_COLUMN(tile, k));
        const int label = PLACE_OF_LABEL(COLUMN(tile, k));
        EACH(e, PACK) { results[e] = result(row, x[k * PACK + e], g[k * PACK + e], weights[e], biases[e], e == label); }
        WRITE_OUT(results, inside >> k * PACK & WHOLE_PACK, OFFSET(index, COLUMN(tile, k)));
      }
    }
#endif
  }

#if SUMS_COLUMNS
  const idx lead = 0;
  for (int i = 0; i < SPAN; ++i) {
    // The sums move up, since registers cannot be indexed, and unrolled barriers take PoCL long to compile.
    Summary sums = of_columns[0];
    EACH(n, SPAN - 1) of_columns[n] = of_columns[n + 1];
    BARRIER();
    shared[LOCAL_ID] = sums;
    BARRIER();
    const idx j = COLUMN(TILES - 1 - split, i / PACK) + i % PACK;
    if (LOCAL_ID < LANES && j < LENGTH) {
      for (int other = lane + LANES; other < GROUP_SIZE; other += LANES) sums = merged(sums, shared[other]);
      COLUMN_PARTIALS[block * LENGTH + j] = sums;
    }
  }
#endif
}
