// An optimizer's step for each of COUNT elements; see `Update` in kernels/fused_calls.hpp. FIRST, SQUARE and THIRD are
// the statistics, and are defined if they are present.

// `take` multiplies the first factor of a square, so that it overflows only if the statistic does.
#define AVERAGE(statistic, keep, take, value) (statistic(i) = keep * statistic(i) + take * value)

KERNEL run(PARAMETERS) {
  const idx i = GLOBAL_ID;
  if (i >= COUNT) return;
  READ(i);
  const T g = PENALTY != 0 ? y + PENALTY * x : y;
  T direction = g;

#if defined(RULE_SGD) && defined(FIRST)
  const T velocity = AVERAGE(FIRST, VELOCITY_KEEP, VELOCITY_TAKE, g);
  direction = NESTEROV ? g + VELOCITY_KEEP * velocity : velocity;
#elif defined(RULE_ADAM)
  T square = AVERAGE(SQUARE, SQUARE_KEEP, SQUARE_TAKE, g * g);
#ifdef THIRD
  square = THIRD(i) = THIRD(i) > square ? THIRD(i) : square;
#endif
  direction = AVERAGE(FIRST, MEAN_KEEP, MEAN_TAKE, g) / (sqrt(square) * ROOT_SCALE + EPS);
#elif defined(RULE_RMSPROP)
  T variance = AVERAGE(SQUARE, SQUARE_KEEP, SQUARE_TAKE, g * g);
#ifdef FIRST
  const T mean = AVERAGE(FIRST, MEAN_KEEP, MEAN_TAKE, g);
  variance -= mean * mean;
  if (variance < 0) variance = 0;
#endif
  direction = g / (sqrt(variance) + EPS);
#ifdef THIRD
  direction = AVERAGE(THIRD, VELOCITY_KEEP, VELOCITY_TAKE, direction);
#endif
#endif

  const T value = x * SHRINK - RATE * direction;
  WRITE(i, value);
}
