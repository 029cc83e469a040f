// An optimizer's step for several tensors; see `Update` in kernels/fused_calls.hpp. SLOTS lists them, and they take the
// work-groups in that order. HAS_FIRST, HAS_SQUARE and HAS_THIRD say which statistics are present.

// The last slot that a group enters is its own.
#define SLOT(its_parameter, its_gradient, its_first, its_square, its_third, its_count) \
  if (group >= 0) {                                                                    \
    parameter = its_parameter;                                                         \
    gradient = its_gradient;                                                           \
    first = its_first;                                                                 \
    square = its_square;                                                               \
    third = its_third;                                                                 \
    count = its_count;                                                                 \
    start = group * (GROUP_SIZE * ITEMS);                                              \
    group -= (count + GROUP_SIZE * ITEMS - 1) / (GROUP_SIZE * ITEMS);                  \
  }

// `take` multiplies the first factor of a square, so that it overflows only if the statistic does.
#define AVERAGE(statistic, keep, take, value) (statistic[i] = keep * old_##statistic + take * value)

KERNEL run(PARAMETERS) {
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

  for (int round = 0; round < ITEMS; ++round) {
    const idx i = start + round * GROUP_SIZE + LOCAL_ID;
    if (i >= count) return;
    const T x = WIDENED(parameter[i]);
    const T y = WIDENED(gradient[i]);
    // All loads come before the first store, which for all the compiler knows might change what they read.
#ifdef HAS_FIRST
    const T old_first = first[i];
#endif
#ifdef HAS_SQUARE
    const T old_square = square[i];
#endif
#ifdef HAS_THIRD
    const T old_third = third[i];
#endif
    const T g = PENALTY != 0 ? y + PENALTY * x : y;
    T direction = g;

#if defined(RULE_SGD) && defined(HAS_FIRST)
    const T velocity = AVERAGE(first, VELOCITY_KEEP, velocity_take, g);
    direction = NESTEROV ? g + VELOCITY_KEEP * velocity : velocity;
#elif defined(RULE_ADAM)
    T mean_square = AVERAGE(square, SQUARE_KEEP, SQUARE_TAKE, g * g);
#ifdef HAS_THIRD
    mean_square = third[i] = old_third > mean_square ? old_third : mean_square;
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
    parameter[i] = NARROWED(value);
  }
}
