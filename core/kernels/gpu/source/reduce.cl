// Folds the `term` that STATEMENTS make of the INPUTS over lines. LINES and LENGTH count packs, which hold one element
// from each of WIDTH lines, or else a RUN of one. Where groups share a line, each leaves its total in PARTIALS, and a
// second pass folds those, which it gets as EARLIER.

#define RUN (PACK / WIDTH)
#define LINE_OF(e) (place.line * WIDTH + (e) % WIDTH)
#define PLACE_OF(e) (pack * RUN + (e) % RUN)

KERNEL KERNEL_NAME(PARAMETERS) {
  SHARED Total totals[WIDTH][GROUP_SIZE];
  const Place place = place_of(LANE_BITS, ALONG_ROWS, OVER_TILES(GROUP_ID), TILES);
  const idx begin = place.split * CHUNK;
  const idx end = place.line >= LINES ? begin : begin + CHUNK < LENGTH ? begin + CHUNK : LENGTH;

  Total own[WIDTH];
  EACH(k, WIDTH) own[k] = total_of(NEUTRAL);
  for (idx j = begin + place.lane; IS_SECOND_PASS && j < end; j += LANES) {
    EACH(k, WIDTH) own[k] = combine(own[k], EARLIER[(place.line * LENGTH + j) * WIDTH + k]);
  }
  for (idx start = begin + place.lane; !IS_SECOND_PASS && start < end; start += LANES * ROUNDS) {
    INPUTS(DECLARE_PACKS)
    EACH(round, ROUNDS) {
      // Past the end it reads the first pack again, since a branch would keep the loads apart.
      const idx pack = start + round * LANES < end ? start + round * LANES : start;
      INPUTS(LOAD_PACK)
    }
    T terms[WIDTH][BATCH];
    EACH(round, ROUNDS) EACH(e, PACK) {
      const idx pack = start + round * LANES;
      const idx j = PLACE_OF(e);
      INPUTS(UNPACK)
      STATEMENTS;
      terms[e % WIDTH][round * RUN + e % RUN] = pack < end ? term : NEUTRAL;
    }
    EACH(k, WIDTH) {
      Total total = total_of_batch(terms[k]);
#ifdef NOTES
      int hits = 0;
      EACH(round, ROUNDS) EACH(e, RUN) {
        const idx pack = start + round * LANES;
        const bool is_hit = pack < end && IS_HIT(terms[k][round * RUN + e], total.extreme);
        hits += is_hit;
        total.note = is_hit ? PLACE_OF(e) + 1 : total.note;
      }
      total.note = hits == 1 ? total.note : -hits;
#endif
      own[k] = combine(own[k], total);
    }
  }

  for (int gap = LANES / 2; gap > 0; gap /= 2) {
    if (place.lane >= gap && place.lane < 2 * gap) EACH(k, WIDTH) totals[k][LOCAL_ID] = own[k];
    BARRIER();
    if (place.lane < gap) EACH(k, WIDTH) own[k] = combine(own[k], totals[k][LOCAL_ID + gap * place.step]);
  }
  if (place.lane != 0 || place.line >= LINES) return;

  EACH(k, WIDTH) {
    if (SPLITS > 1) {
      PARTIALS[(place.line * SPLITS + place.split) * WIDTH + k] = own[k];
      continue;
    }
    const idx line = LINE_OF(k);
    const T value = value_of(own[k], DIVISOR);
#ifdef CHECK
    // `value` is the place of the first element that is out of range. The earliest complaint stays.
    if (value != I64_MAX && FAULT[0] == 0) {
      const idx pack = (idx)value / RUN;
      const int e = (int)(value % RUN);
      INPUTS(LOAD_ONE)
      FAULT[0] = CHECK;
      FAULT[1] = BITS_OF_X;
    }
#else
    WRITE(line, value);
#endif
#ifdef NOTES
    NOTES[line] = own[k].note > 0 ? FLAT_INDEX(line, own[k].note - 1) + 1 : own[k].note;
#endif
  }
}
