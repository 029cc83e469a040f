// A work-item takes ROUNDS packs of PACK neighbouring elements, and starts all its loads before it uses any. The host
// lists arrays as F(name, type, packing, stored type, element e of the pack, the conversion of v), and a kernel applies
// one of the macros here to such a list. A pack lies WHOLE and aligned in memory, is the SAME element throughout, or
// has its elements APART.

#define DEFINE_PACK(stored, bytes)                               \
  typedef struct ALIGNED(PACK* bytes < 16 ? PACK * bytes : 16) { \
    stored at[PACK];                                             \
  } Pack_##stored;
// clang-format off
DEFINE_PACK(u8, 1) DEFINE_PACK(i8, 1) DEFINE_PACK(u16, 2) DEFINE_PACK(i16, 2)
DEFINE_PACK(f32, 4) DEFINE_PACK(i32, 4) DEFINE_PACK(i64, 8)
#ifdef HAS_FLOAT64
DEFINE_PACK(f64, 8)
#endif
// clang-format on

// For a type that is itself a macro.
#define PACK_OF(type) PACK_NAMED(type)
#define PACK_NAMED(type) Pack_##type

#define DECLARE_PACKS(name, type, packing, stored, element, conversion) Pack_##stored packs_of_##name[ROUNDS];

#define LOAD_PACK(name, type, packing, stored, element, conversion) \
  LOAD_##packing(packs_of_##name[round], stored, element)
#define LOAD_WHOLE(pack, stored, element)          \
  {                                                \
    const int e = 0;                               \
    pack = *(GLOBAL const Pack_##stored*)&element; \
  }
#define LOAD_SAME(pack, stored, element) \
  {                                      \
    const int e = 0;                     \
    const stored v = element;            \
    EACH(k, PACK) pack.at[k] = v;        \
  }
#define LOAD_APART(pack, stored, element) EACH(e, PACK) pack.at[e] = element;

#define STORE_PACK(name, type, packing, stored, element, conversion) \
  STORE_##packing(packs_of_##name[round], stored, element)
#define STORE_WHOLE(pack, stored, element)   \
  {                                          \
    const int e = 0;                         \
    *(GLOBAL Pack_##stored*)&element = pack; \
  }
#define STORE_APART(pack, stored, element) EACH(e, PACK) element = pack.at[e];
#define STORE_SAME STORE_APART

// These give element e of the round its name, and put it back.
#define UNPACK(name, type, packing, stored, element, conversion) \
  type name;                                                     \
  {                                                              \
    const stored v = packs_of_##name[round].at[e];               \
    name = conversion;                                           \
  }
#define REPACK(name, type, packing, stored, element, conversion) \
  {                                                              \
    const type v = name;                                         \
    packs_of_##name[round].at[e] = conversion;                   \
  }

// These go straight to memory for it.
#define LOAD_ONE(name, type, packing, stored, element, conversion) \
  type name;                                                       \
  {                                                                \
    const stored v = element;                                      \
    name = conversion;                                             \
  }
#define STORE_ONE(name, type, packing, stored, element, conversion) \
  {                                                                 \
    const type v = name;                                            \
    element = conversion;                                           \
  }
