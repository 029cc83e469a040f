// What the kernels of pools share. A work-item takes a pack of WIDTH neighbouring channels, of which a pixel has PACKS.
// Offsets count packs. The macros that start with ROW and COL describe the window along each axis.

typedef struct ALIGNED(sizeof(STORED) * WIDTH) {
  STORED of[WIDTH];
} Pack;

// For each channel of a window: its chosen tap, or under SPLIT_MAXIMA the number of its maxima.
typedef struct ALIGNED(sizeof(MARK) * WIDTH) {
  MARK of[WIDTH];
} Marks;

#define PACK_AT(array, offset) ((GLOBAL Pack*)array)[offset]
#define MARKS_AT(offset) ((GLOBAL Marks*)MARKS)[offset]

// Declares where this work-item is.
#define FIND_PLACE                               \
  if (GLOBAL_ID >= ITEMS) return;                \
  const idx pixel = OVER_PACKS(GLOBAL_ID);       \
  const idx line = OVER_GRID_COLS(pixel);        \
  const idx image = OVER_GRID_ROWS(line);        \
  const idx pack = GLOBAL_ID - pixel * PACKS;    \
  const idx grid_col = pixel - line * GRID_COLS; \
  const idx grid_row = line - image * GRID_ROWS
#define ELEMENT(row, col) (((image * ROW_SIZE + (row)) * COL_SIZE + (col)) * PACKS + pack)
#define WINDOW(row, col) (((image * ROW_POSITIONS + (row)) * COL_POSITIONS + (col)) * PACKS + pack)

// Whether channel k of an element has weight in a window, for which it is that tap.
#if defined(MEAN)
#define IS_CHOSEN(k, element, window, tap) true
#elif defined(FIRST_MAXIMUM) || defined(LAST_MAXIMUM)
#define IS_CHOSEN(k, element, window, tap) (marks.of[k] == (tap))
#else
#define IS_CHOSEN(k, element, window, tap) \
  IS_HIT(WIDEN(PACK_AT(PLANES, element).of[k]), WIDEN(PACK_AT(MAXIMA, window).of[k]))
#endif

// What the chosen elements of a window are divided by.
#if defined(MEAN)
#define WEIGHED(x, k) ((x) / AREA)
#elif defined(SPLIT_MAXIMA)
#define WEIGHED(x, k) ((x) / marks.of[k])
#else
#define WEIGHED(x, k) (x)
#endif

// The loops over a small window are unrolled.
#if IS_SMALL
#define OVER_WINDOW UNROLL
#else
#define OVER_WINDOW
#endif

INLINE idx clamped(idx x, idx low, idx high) { return x < low ? low : x > high ? high : x; }
