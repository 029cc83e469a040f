#include <subgrad/core/base/convert.hpp>
#include <subgrad/core/base/digits.hpp>
#include <subgrad/core/print.hpp>
#include <subgrad/core/tensor_access.hpp>

#include <algorithm>
#include <cmath>
#include <ostream>
#include <span>

namespace subgrad {
namespace {

// NumPy's default print options.
constexpr int64_t summary_threshold = 1000;
constexpr int64_t edge_items = 3;
constexpr size_t line_width = 75;
constexpr int max_decimals = 8;

using Words = std::vector<std::string>;
using Format = std::chars_format;

using detail::digits_of;

double parsed(const std::string& digits) { return detail::number_in<double>(digits).value_or(0); }

double rounded(double value, DType dtype) {
  return detail::visit_dtype(dtype, [&]<class T>(T) { return detail::convert<double>(detail::convert<T>(value)); });
}

/// The decimal with the fewest digits that `dtype` rounds to `value`.
double shortest(double value, DType dtype) {
  if (dtype == DType::float64 || value == 0) return value;
  if (dtype == DType::float32) return parsed(digits_of(static_cast<float>(value), Format::scientific));
  for (int decimals = 0;; ++decimals) {
    // Floats lie further apart above a power of two, so the next decimal out may fit where the nearest does not.
    const double half_unit = std::copysign(std::pow(10, std::floor(std::log10(std::abs(value))) - decimals) / 2, value);
    for (const double start : {value, value + half_unit}) {
      const double decimal = parsed(digits_of(start, Format::scientific, decimals));
      if (rounded(decimal, dtype) == value) return decimal;
    }
  }
}

/// A finite number in three parts, such as "-1", "25" and "e+03".
struct Decimal {
  explicit Decimal(const std::string& digits) {
    const size_t end = std::min(digits.find('e'), digits.size());
    const size_t point = std::min(digits.find('.'), end);
    whole = digits.substr(0, point);
    fraction = point < end ? digits.substr(point + 1, end - point - 1) : "";
    exponent = digits.substr(end);
  }

  std::string whole;
  std::string fraction;
  std::string exponent;
};

/// The fewest digits that identify `value`, but no more than `max_decimals` after the point.
Decimal trimmed(double value, DType dtype, Format format) {
  Decimal decimal(digits_of(shortest(value, dtype), format));
  if (decimal.fraction.size() > max_decimals) {
    decimal = Decimal(digits_of(value, format, max_decimals));
    decimal.fraction.erase(decimal.fraction.find_last_not_of('0') + 1);
  }
  return decimal;
}

/// Where positional notation would start to show digits that `dtype` does not hold, or `for_float64`.
double positional_limit(DType dtype, double for_float64) {
  return dtype == DType::float64 ? for_float64 : dtype == DType::float32 ? 1e6 : 1e3;
}

Format format_for(std::span<const double> values, DType dtype) {
  double low = HUGE_VAL;
  double high = 0;
  for (const double value : values) {
    if (value == 0 || !std::isfinite(value)) continue;
    low = std::min(low, std::abs(value));
    high = std::max(high, std::abs(value));
  }
  const bool wide =
      high >= positional_limit(dtype, 1e8) || low < rounded(1e-4, dtype) || rounded(high / low, dtype) > 1000;
  return wide ? Format::scientific : Format::fixed;
}

std::string special_word(double value) { return std::isnan(value) ? "nan" : value < 0 ? "-inf" : "inf"; }

std::string scalar_word(double value, DType dtype) {
  if (!std::isfinite(value)) return special_word(value);
  const bool positional = value == 0 || (std::abs(value) >= 1e-4 && std::abs(value) < positional_limit(dtype, 1e16));
  const std::string word = digits_of(shortest(value, dtype), positional ? Format::fixed : Format::scientific);
  return positional && word.find('.') == std::string::npos ? word + ".0" : word;
}

/// Words whose decimal points line up once they are aligned to the right.
Words float_words(std::span<const double> values, DType dtype) {
  const Format format = format_for(values, dtype);
  size_t decimals = 0;
  size_t exponent_size = 0;
  for (const double value : values) {
    if (!std::isfinite(value)) continue;
    const Decimal decimal = trimmed(value, dtype, format);
    decimals = std::max(decimals, decimal.fraction.size());
    exponent_size = std::max(exponent_size, decimal.exponent.size());
  }
  const auto word_for = [&](double value) {
    if (!std::isfinite(value)) return special_word(value);
    Decimal decimal = trimmed(value, dtype, format);
    if (format == Format::scientific) {
      if (decimal.fraction.size() < decimals) decimal = Decimal(digits_of(value, format, static_cast<int>(decimals)));
      while (decimal.exponent.size() < exponent_size) decimal.exponent.insert(2, 1, '0');
    }
    decimal.fraction.resize(decimals, ' ');
    return decimal.whole + '.' + decimal.fraction + decimal.exponent;
  };
  Words words(values.size());
  std::transform(values.begin(), values.end(), words.begin(), word_for);
  return words;
}

/// Whether the middle of `axis` is left out.
bool is_cut(const Tensor& x, size_t axis) { return x.numel() > summary_threshold && x.shape()[axis] > 2 * edge_items; }

/// Appends where each element that is shown lies.
void list_offsets(const Tensor& x, size_t axis, int64_t offset, std::vector<int64_t>& offsets) {
  if (axis == x.shape().size()) {
    offsets.push_back(offset);
    return;
  }
  for (int64_t i = 0; i < x.shape()[axis]; ++i) {
    if (i == edge_items && is_cut(x, axis)) i = x.shape()[axis] - edge_items;
    list_offsets(x, axis + 1, offset + i * x.strides()[axis], offsets);
  }
}

template <class Wide>
std::vector<Wide> shown_values(const Tensor& x) {
  std::vector<int64_t> offsets;
  list_offsets(x, 0, 0, offsets);
  std::vector<Wide> values(offsets.size());
  detail::visit_dtype(x.dtype(), [&]<class T>(T) {
    const T* data = x.data<T>();
    for (size_t i = 0; i < offsets.size(); ++i) values[i] = detail::convert<Wide>(data[offsets[i]]);
  });
  return values;
}

/// One word for each element that is shown, all of one width.
Words words_of(const Tensor& x) {
  Words words;
  if (is_floating(x.dtype())) {
    const std::vector<double> values = shown_values<double>(x);
    words = x.rank() == 0 ? Words{scalar_word(values[0], x.dtype())} : float_words(values, x.dtype());
  } else {
    for (const int64_t value : shown_values<int64_t>(x)) {
      words.push_back(is_integer(x.dtype()) ? digits_of(value) : value != 0 ? "True" : "False");
    }
  }
  size_t width = x.dtype() == DType::boolean && x.rank() > 0 ? std::string_view("False").size() : 0;
  for (const std::string& word : words) width = std::max(width, word.size());
  for (std::string& word : words) word.insert(0, width - word.size(), ' ');
  return words;
}

/// Sets the words of a tensor in nested brackets.
class Page {
 public:
  explicit Page(const Tensor& x) : x_(x), rank_(x.shape().size()), words_(words_of(x)) { add_block(0); }

  const std::string& text() const { return text_; }

 private:
  void add_block(size_t axis) {
    if (axis == rank_) return add_word(words_[next_word_++]);
    const bool cut = is_cut(x_, axis);
    const bool is_row = axis + 1 == rank_;
    text_ += '[';
    for (int64_t i = 0; i < (cut ? 2 * edge_items + 1 : x_.shape()[axis]); ++i) {
      if (i > 0 && is_row) text_ += ' ';
      if (i > 0 && !is_row) break_line(rank_ - axis - 1, axis + 1);
      if (cut && i == edge_items) {
        add_word("...");
      } else {
        add_block(axis + 1);
      }
    }
    text_ += ']';
  }

  void add_word(const std::string& word) {
    // Every line keeps room for all the closing brackets.
    const size_t column = text_.size() - line_start_;
    if (column > rank_ && column + word.size() + rank_ > line_width) {
      text_.erase(text_.find_last_not_of(' ') + 1);
      break_line(1, rank_);
    }
    text_ += word;
  }

  void break_line(size_t count, size_t indent) {
    text_.append(count, '\n');
    line_start_ = text_.size();
    text_.append(indent, ' ');
  }

  const Tensor& x_;
  size_t rank_;
  Words words_;
  size_t next_word_ = 0;
  std::string text_;
  size_t line_start_ = 0;
};

}  // namespace

std::string to_string(const Tensor& x) {
  if (!x.defined()) return "undefined";
  return x.numel() == 0 ? "[]" : Page(detail::on_host(x)).text();
}

std::ostream& operator<<(std::ostream& out, const Tensor& x) { return out << to_string(x); }

}  // namespace subgrad
