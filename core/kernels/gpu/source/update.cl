// An optimizer's step for several tensors; see `Update` in kernels/fused_calls.hpp. SLOTS lists them, and they take the
// work-groups in that order. HAS_FIRST, HAS_SQUARE and HAS_THIRD say which statistics are present, and IF_FIRST and its
// kin keep their argument if so.

// The last slot that a group enters is its own.
#define SLOT(its_parameter, its_gradient, its_first, its_square, its_third, its_count) \
  if (group >= 0) {                                                                    \
    parameter = its_parameter;                                                         \
    gradient = its_gradient;                                                           \
    first = its_first;                                                                 \
    square = its_square;                                                               \
    third = its_third;                                                                 \
    count = its_count;                                                                 \
    start = group * (GROUP_SIZE * PACK);                                               \
    group -= (count + GROUP_SIZE * PACK - 1) / (GROUP_SIZE * PACK);                    \
  }

// Applies F(array, type) to those that are written. An item holds a pack of each, and an unaligned or last one goes by
// elements.
#define ARRAYS(F) F(parameter, STORED) IF_FIRST(F(first, T)) IF_SQUARE(F(square, T)) IF_THIRD(F(third, T))
#define DECLARE(array, type) PACK_OF(type) own_##array;
#define LOAD_ALL(array, type) own_##array = *(GLOBAL const PACK_OF(type)*)(array + i);
#define LOAD_SOME(array, type) EACH(e, PACK) own_##array.at[e] = array[i + e < count ? i + e : i];
#define STORE_ALL(array, type) *(GLOBAL PACK_OF(type)*)(array + i) = own_##array;
#define STORE_SOME(array, type) EACH(e, PACK) if (i + e < count) array[i + e] = own_##array.at[e];

// `take` multiplies the first factor of a square, so that it overflows only if the statistic does.
#define AVERAGE(statistic, keep, take, value) (own_##statistic.at[e] = keep * own_##statistic.at[e] + take * value)

KERNEL KERNEL_NAME(PARAMETERS) {
  T rate = RATE;
  T root_scale = ROOT_SCALE;
  T velocity_take = VELOCITY_TAKE;
#ifdef CONDITION
  if (!CONDITION) return;
#if defined(RULE_SGD)
  if (STEP == 1) velocity_take = 1;
#elif defined(RULE_ADAM)
  rate /= -expm1((T)STEP * LOG_MEAN_KEEP);
  root_scale = 1 / sqrt(-expm1((T)STEP * LOG_SQUARE_KEEP));
#endif
#endif

  GLOBAL STORED* parameter = 0;
  GLOBAL STORED* gradient = 0;
  GLOBAL T* first = 0;
  GLOBAL T* square = 0;
  GLOBAL T* third = 0;
  idx group = GROUP_ID;
  idx start = 0;
  idx count = 0;
  SLOTS;

  const idx i = start + LOCAL_ID * PACK;
  if (i >= count) return;
  const bool is_whole = IS_ALIGNED && i + PACK <= count;
  // All loads come before the first store, which for all the compiler knows might change what they read.
  ARRAYS(DECLARE) DECLARE(gradient, STORED);
  if (is_whole) {
    ARRAYS(LOAD_ALL) LOAD_ALL(gradient, STORED);
  } else {
    ARRAYS(LOAD_SOME) LOAD_SOME(gradient, STORED);
  }

  EACH(e, PACK) {
    const T x = WIDENED(own_parameter.at[e]);
    const T y = WIDENED(own_gradient.at[e]);
    const T g = PENALTY != 0 ? y + PENALTY * x : y;
    T direction = g;

#if defined(RULE_SGD) && defined(HAS_FIRST)
    const T velocity = AVERAGE(first, VELOCITY_KEEP, velocity_take, g);
    direction = NESTEROV ? g + VELOCITY_KEEP * velocity : velocity;
#elif defined(RULE_ADAM)
    T mean_square = AVERAGE(square, SQUARE_KEEP, SQUARE_TAKE, g * g);
#ifdef HAS_THIRD
    mean_square = own_third.at[e] = own_third.at[e] > mean_square ? own_third.at[e] : mean_square;
#endif
    direction = AVERAGE(first, MEAN_KEEP, MEAN_TAKE, g) / (sqrt(mean_square) * root_scale + EPS);
#elif defined(RULE_RMSPROP)
    T variance = AVERAGE(square, SQUARE_KEEP, SQUARE_TAKE, g * g);
#ifdef HAS_FIRST
    const T mean = AVERAGE(first, MEAN_KEEP, MEAN_TAKE, g);
    variance -= mean * mean;
    if (variance < 0) variance = 0;
#endif
    direction = g / (sqrt(variance) + EPS);
#ifdef HAS_THIRD
    direction = AVERAGE(third, VELOCITY_KEEP, velocity_take, direction);
#endif
#endif

    const T value = x * SHRINK - rate * direction;
    own_parameter.at[e] = NARROWED(value);
  }

  if (is_whole) {
    ARRAYS(STORE_ALL);
  } else {
    ARRAYS(STORE_SOME);
  }
}
