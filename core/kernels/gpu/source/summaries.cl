// What rows.cl and columns.cl share: how they move the packs of packs.cl, and sum up a part of a row. `convert` is an
// expression of `value`.

#define READ_PACK(values, stored, address, convert)                     \
  {                                                                     \
    const Pack_##stored pack = *(GLOBAL const Pack_##stored*)(address); \
    EACH(n, PACK) {                                                     \
      const stored value = pack.at[n];                                  \
      (values)[n] = convert;                                            \
    }                                                                   \
  }

// Only the elements whose bits are set in `inside` are written. `Whole` is a type of the size of the pack.
#define WRITE_PACK(values, inside, stored, Whole, address, convert) \
  {                                                                 \
    union {                                                         \
      Whole whole;                                                  \
      stored at[PACK];                                              \
    } pack;                                                         \
    EACH(n, PACK) {                                                 \
      const T value = (values)[n];                                  \
      pack.at[n] = convert;                                         \
    }                                                               \
    if ((inside) == WHOLE_PACK) {                                   \
      store_whole((GLOBAL Whole*)(address), pack.whole);            \
    } else if (RAGGED && (inside) != 0) {                           \
      EACH(n, PACK) {                                               \
        if ((inside) >> n & 1) (address)[n] = pack.at[n];           \
      }                                                             \
    }                                                               \
  }

#define FILL_PACK(values, value) EACH(n, PACK)(values)[n] = value

#define WHOLE_PACK ((1u << PACK) - 1)

// The summary of those of SPAN elements whose bits are set. It overwrites the others.
INLINE Summary summary_of_some(Row row, T* x, T* g, u32 inside) {
  // A test for equality would become a switch on 24 bits, which Oclgrind cannot run.
  if (u32_ones(inside) < SPAN) {
    EACH(i, SPAN) {
      x[i] = inside >> i & 1 ? x[i] : NEUTRAL_X(x[0]);
      g[i] = inside >> i & 1 ? g[i] : 0;
    }
  }
  return summary_of(row, x, g, inside);
}
