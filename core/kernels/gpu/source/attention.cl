// Attention and its gradients, without ever holding queries times keys. A work-group owns 128 rows of one head, 16 to a
// warp. The rows of the other side pass by in tiles, each of which holds two matrices side by side. The next tile is
// copied while the last is multiplied.
//
// Forward, the group owns queries, and keeps the largest score so far and the sum of the weights relative to that. The
// gradients compute the weights again from those two. For dq the group owns queries too. For dk and dv it owns keys,
// which is BY_KEYS, so no two groups ever add to one element.
//
//              OWN_LEFT  OWN_RIGHT  LEFT  RIGHT  WEIGHTED  D_LEFT
//   FORWARD    q                    k     v      result
//   otherwise  q         g          k     v                dq
//   BY_KEYS    k         v          q     g      dv        dk
//
// The scores are the dots of OWN_LEFT with LEFT, and the slopes those of OWN_RIGHT with RIGHT. WEIGHTED is the weights
// times RIGHT, and D_LEFT the gradients of the scores times LEFT; a launch may leave out either. Each such matrix M is
// the macros M_AT, its first chunk in this head, M_PITCH and M_CHUNKS. Its rows are padded with zeros to WIDTH.
//
// A query's STATISTICS are its largest score and one over the sum of its weights, each of which is 2 to the power of
// RATE times its score less the largest. Its NOTES add the mean of its slopes, which the launch for dq finds.

#define OWNED (GROUP_SIZE / 2)
#define CHUNKS (WIDTH / 8)
#define MATRIX(m) m##_AT, m##_PITCH, m##_CHUNKS

#ifdef BY_KEYS
#define OWN_ROWS KEYS
#define PASSING_ROWS QUERIES
#define FIRST_SEEN(own) ((own)-DIAGONAL)
#define LAST_SEEN(own) (QUERIES - 1)
#define MASK_AT(own, passing) MASK(passing, own)
#else
#define OWN_ROWS QUERIES
#define PASSING_ROWS KEYS
#define FIRST_SEEN(own) ((idx)0)
#define LAST_SEEN(own) min((own) + DIAGONAL, KEYS - 1)
#define MASK_AT(own, passing) MASK(own, passing)
#endif

/// The value of the lane whose number differs in that bit.
#define BESIDE(x, bit) f32_from_bits(word_of_lane(exchange, f32_bits(x), LANE ^ (bit)))

INLINE f32 sum_of_row(LOCAL u32* exchange, f32 x) {
  x += BESIDE(x, 1);
  return x + BESIDE(x, 2);
}

/// Transposes the 4 by 4 words of the four lanes that share a row. Thus each reads or writes whole chunks.
INLINE void trade_words(LOCAL u32* exchange, u32* words) {
  EACH(i, 4) {
    const int bit = 1 + i / 2, low = i % 2 * (3 - bit), high = low + bit;
    const bool upper = (LANE & bit) != 0;
    const u32 word = word_of_lane(exchange, upper ? words[low] : words[high], LANE ^ bit);
    words[low] = upper ? word : words[low];
    words[high] = upper ? words[high] : word;
  }
}

/// Loads every fourth chunk of this lane's two rows, the first of which is `own`.
INLINE void load_rows(LOCAL u32* exchange, u32* pairs, GLOBAL const Chunk* from, idx pitch, idx chunks, idx own,
                      idx rows) {
  EACH(i, CHUNKS / 2) {
    const idx row = own + i % 2 * 8;
    const int first = i / 2 * 4;
    Chunk chunk = {{0, 0, 0, 0}};
    if (row < rows && first + LANE % 4 < chunks) chunk = from[row * pitch + first + LANE % 4];
    EACH(j, 4) pairs[2 * (first + j) + i % 2] = chunk.words[j];
  }
}

/// Turns the chunks of `load_rows` into the pairs that a product takes.
INLINE void spread_rows(LOCAL u32* exchange, u32* pairs) {
  EACH(i, CHUNKS / 2) {
    u32 words[4];
    EACH(j, 4) words[j] = pairs[i / 2 * 8 + 2 * j + i % 2];
    trade_words(exchange, words);
    EACH(j, 4) pairs[i / 2 * 8 + 2 * j + i % 2] = words[j];
  }
}

/// Each of the two rows is multiplied by its factor.
INLINE void store_rows(LOCAL u32* exchange, const f32* values, f32 upper_factor, f32 lower_factor, GLOBAL Chunk* to,
                       idx pitch, idx chunks, idx own, idx rows) {
  EACH(i, CHUNKS / 2) {
    const idx row = own + i % 2 * 8;
    const int first = i / 2 * 4;
    const f32 factor = i % 2 == 0 ? upper_factor : lower_factor;
    Chunk chunk;
    EACH(j, 4) {
      const int pair = 2 * (first + j) + i % 2;
      chunk.words[j] = pair_of(values[2 * pair] * factor, values[2 * pair + 1] * factor);
    }
    trade_words(exchange, chunk.words);
    if (row < rows && first + LANE % 4 < chunks) to[row * pitch + first + LANE % 4] = chunk;
  }
}

/// Starts to copy the rows from `start` on to the tile's columns from chunk `first` on.
INLINE void fetch_rows(LOCAL Chunk* tile, int first, GLOBAL const Chunk* from, idx pitch, idx chunks, idx start,
                       idx rows) {
  EACH(i, (TILE * CHUNKS + GROUP_SIZE - 1) / GROUP_SIZE) {
    const u32 index = i * GROUP_SIZE + LOCAL_ID % (u32)GROUP_SIZE;
    const int row = index / CHUNKS, chunk = index % CHUNKS;
    const bool present = start + row < rows && chunk < chunks;
    const idx offset = present ? (start + row) * pitch + chunk : 0;
    if (row < TILE) start_copy(tile + place_in_tile(row, first + chunk), from + offset, present);
  }
}

TENSOR_KERNEL KERNEL_NAME(PARAMETERS) {
  DECLARE_EXCHANGE;
  SHARED Chunk tiles[2][TILE * 2 * CHUNKS];

  // The heads go in bands that fit the cache. Within a band, the groups that see the most rows go first.
  const idx blocks = (OWN_ROWS + OWNED - 1) / OWNED;
  const idx first_head = GROUP_ID / (BAND * blocks) * BAND;
  const idx band = min(BAND, HEADS - first_head);
  const idx head = first_head + (GROUP_ID - first_head * blocks) % band;
  const idx turn = (GROUP_ID - first_head * blocks) / band;
#ifdef BY_KEYS
  const idx block = turn * OWNED;
#else
  const idx block = (blocks - 1 - turn) * OWNED;
#endif
  // Four warps skip a tile together. The exchange tells the compiler that a warp's lanes agree.
  const idx four_warps = block + (int)word_of_lane(exchange, LOCAL_ID / 128, 0) * 64;
  const idx own = block + LOCAL_ID / 32 * 16 + LANE / 4;
  const idx begin = max(FIRST_SEEN(block), (idx)0) / TILE * TILE;
  const idx end = LAST_SEEN(min(block + OWNED, OWN_ROWS) - 1) + 1;

  GLOBAL const Chunk* const left = LEFT_AT;
  GLOBAL const Chunk* const right = RIGHT_AT;
#ifdef BY_KEYS
  SHARED Chunk notes[2][TILE];
#define FETCH_NOTES(stage, start) \
  if (LOCAL_ID < TILE)            \
  start_copy(notes[stage] + LOCAL_ID, NOTES + head * QUERIES + min(start + LOCAL_ID, QUERIES - 1), true)
#else
#define FETCH_NOTES(stage, start)
#endif
#define FETCH(stage, start)                                                                  \
  if (start < end) {                                                                         \
    fetch_rows(tiles[stage], 0, left, LEFT_PITCH, LEFT_CHUNKS, start, PASSING_ROWS);         \
    fetch_rows(tiles[stage], CHUNKS, right, RIGHT_PITCH, RIGHT_CHUNKS, start, PASSING_ROWS); \
    FETCH_NOTES(stage, start);                                                               \
  }
  FETCH(0, begin);

  u32 own_left[WIDTH / 4];
  load_rows(exchange, own_left, MATRIX(OWN_LEFT), own, OWN_ROWS);
  spread_rows(exchange, own_left);
#ifdef D_LEFT_AT
  u32 own_right[WIDTH / 4];
  load_rows(exchange, own_right, MATRIX(OWN_RIGHT), own, OWN_ROWS);
  spread_rows(exchange, own_right);
  f32 d_left[WIDTH / 2];
  EACH(i, WIDTH / 2) d_left[i] = 0;
#endif
#ifdef WEIGHTED_AT
  f32 weighted[WIDTH / 2];
  EACH(i, WIDTH / 2) weighted[i] = 0;
#endif

#if defined(FORWARD)
  f32 largest[2] = {-INF, -INF}, total[2] = {0, 0};
#elif !defined(BY_KEYS)
  Chunk notes[2];
  u32 result[WIDTH / 4], upstream[WIDTH / 4];
  load_rows(exchange, upstream, MATRIX(OWN_RIGHT), own, QUERIES);
  load_rows(exchange, result, MATRIX(RESULT), own, QUERIES);
  EACH(row, 2) {
    const idx query = min(own + 8 * row, QUERIES - 1);
    EACH(i, 2) notes[row].words[i] = f32_bits(STATISTICS[2 * query + i]);
    f32 mean = 0;
    EACH(i, CHUNKS) {
      const u32 x = result[2 * i + row], g = upstream[2 * i + row];
      mean = fma(widened(x >> 16), widened(g >> 16), fma(widened(x), widened(g), mean));
    }
    notes[row].words[2] = notes[row].words[3] = f32_bits(sum_of_row(exchange, mean));
    if (own + 8 * row < QUERIES && LANE % 4 == 0) NOTES[head * QUERIES + query] = notes[row];
  }
#endif

  int stage = 1;
  for (idx start = begin; start < end; start += TILE) {
    finish_copies();
    BARRIER();
    FETCH(stage, start + TILE);
    stage ^= 1;
    // Warps that may not skip a tile hide all of it, so the tests of the twins cover this condition too.
    const bool blind =
        four_warps >= OWN_ROWS || start > LAST_SEEN(four_warps + 63) || start + TILE <= FIRST_SEEN(four_warps);
    if (blind && WARPS_MAY_PART) continue;

    f32 scores[TILE / 2];
    find_dots(exchange, scores, own_left, tiles[stage], 0);
#ifdef D_LEFT_AT
    f32 slopes[TILE / 2];
    find_dots(exchange, slopes, own_right, tiles[stage], CHUNKS);
#endif

    // Score i is in this lane's row ROW, and COLUMN passing rows after this lane's first.
#define ROW (i / 2 % 2)
#define COLUMN (i / 4 * 8 + i % 2)
    const idx passing = start + LANE % 4 * 2;
#ifdef MASK
    EACH(i, TILE / 2) {
      const f32 added = MASK_AT(min(own + 8 * ROW, OWN_ROWS - 1), min(passing + COLUMN, PASSING_ROWS - 1));
      scores[i] = scores[i] * SCALE + added;
    }
#endif
    if (blind || start + TILE - 1 > LAST_SEEN(four_warps) || start < FIRST_SEEN(four_warps + 63)) {
      EACH(i, TILE / 2) {
        const idx row = own + 8 * ROW;
        if (blind || COLUMN > LAST_SEEN(row) - passing || COLUMN < FIRST_SEEN(row) - passing) scores[i] = -INF;
      }
    }

#ifdef FORWARD
    EACH(row, 2) {
      f32 most = largest[row];
      EACH(i, TILE / 4) most = fmax(most, scores[i / 2 * 4 + 2 * row + i % 2]);
      most = fmax(most, BESIDE(most, 1));
      most = fmax(most, BESIDE(most, 2));
      const f32 base = most == -INF ? 0 : most;
      const f32 shrink = quick_exp2((largest[row] - base) * RATE);
      largest[row] = most;
      f32 part = 0;
      EACH(i, TILE / 4) {
        f32* const score = scores + i / 2 * 4 + 2 * row + i % 2;
        *score = quick_exp2((*score - base) * RATE);
        part += *score;
      }
      total[row] = fma(total[row], shrink, part);
      EACH(i, WIDTH / 4) weighted[i / 2 * 4 + 2 * row + i % 2] *= shrink;
    }
#else
#ifdef BY_KEYS
#define NOTE(word) f32_from_bits(notes[stage][LANE % 4 * 2 + COLUMN].words[word])
#else
#define NOTE(word) f32_from_bits(notes[ROW].words[word])
#endif
    EACH(i, TILE / 2) scores[i] = quick_exp2((scores[i] - NOTE(0)) * RATE) * NOTE(1);
#endif

#ifdef WEIGHTED_AT
    u32 weights[TILE / 4];
    EACH(i, TILE / 4) weights[i] = pair_of(scores[2 * i], scores[2 * i + 1]);
    add_product(exchange, weighted, weights, tiles[stage], CHUNKS);
#endif
#ifdef D_LEFT_AT
    EACH(i, TILE / 2) slopes[i] = (slopes[i] - NOTE(2)) * scores[i];
    u32 d_scores[TILE / 4];
    EACH(i, TILE / 4) d_scores[i] = pair_of(slopes[2 * i], slopes[2 * i + 1]);
    add_product(exchange, d_left, d_scores, tiles[stage], 0);
#endif
  }

  f32 factors[2] = {1, 1};
#ifdef FORWARD
  EACH(row, 2) {
    const f32 sum = sum_of_row(exchange, total[row]);
    factors[row] = sum == 0 ? 0 : 1 / sum;
    const f32 statistic = LANE % 4 == 1 ? factors[row] : largest[row] == -INF ? 0 : largest[row];
    if (own + 8 * row < QUERIES && LANE % 4 < 2) STATISTICS[2 * (own + 8 * row) + LANE % 4] = statistic;
  }
#endif
#ifdef WEIGHTED_AT
  store_rows(exchange, weighted, factors[0], factors[1], MATRIX(WEIGHTED), own, OWN_ROWS);
#endif
#ifdef D_LEFT_AT
  store_rows(exchange, d_left, SCALE, SCALE, MATRIX(D_LEFT), own, OWN_ROWS);
#endif
}
