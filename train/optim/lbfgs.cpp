#include <subgrad/core/from_values.hpp>
#include <subgrad/core/tensor_access.hpp>
#include <subgrad/ops/elementwise/arithmetic.hpp>
#include <subgrad/ops/shape/assign.hpp>
#include <subgrad/train/optim/line_search.hpp>
#include <subgrad/train/optim/method.hpp>
#include <subgrad/train/optim/optimizers.hpp>
#include <subgrad/train/optim/vector_norms.hpp>
#include <subgrad/train/settings.hpp>
#include <subgrad/train/state_reader.hpp>

#include <algorithm>
#include <deque>
#include <utility>

namespace subgrad {

using namespace detail;

namespace {

/// For each parameter, whether it is not frozen.
std::vector<bool> trained_among(std::span<const Member> members) {
  std::vector<bool> trained;
  for (const Member& member : members) trained.push_back(member.parameter.requires_grad());
  return trained;
}

/// The trained parameters, seen as one vector of a dtype that holds them all.
class Flattened {
 public:
  Flattened(std::span<const Member> members, const std::vector<bool>& trained) {
    for (size_t i = 0; i < members.size(); ++i) {
      if (!trained[i]) continue;
      const Tensor& parameter = members[i].parameter;
      pieces_.push_back({parameter, size_});
      size_ += parameter.numel();
      dtype_ = promote(dtype_, parameter.dtype());
      device_ = parameter.device();
    }
  }

  Shape shape() const { return {size_}; }
  DType dtype() const { return dtype_; }
  Device device() const { return device_; }

  Tensor values() const {
    Tensor flat = uninitialized(shape(), dtype_, device_);
    for (const Piece& piece : pieces_) assign(piece.within(flat), piece.variable);
    return flat;
  }

  /// Zeros for a variable that the loss did not reach.
  Tensor gradient() const {
    if (size_ > 0 && std::ranges::none_of(pieces_, [](const Piece& piece) { return piece.variable.has_grad(); })) {
      fail<AutogradError>("LBFGS: no parameter has a gradient; the closure must call backward() on the loss");
    }
    Tensor flat = uninitialized(shape(), dtype_, device_);
    for (const Piece& piece : pieces_) assign(piece.within(flat), piece.variable.grad());
    return flat;
  }

  void move_to(const Tensor& flat) const {
    for (const Piece& piece : pieces_) assign(piece.variable, piece.within(flat));
  }

 private:
  struct Piece {
    Tensor variable;
    int64_t offset;

    Tensor within(const Tensor& flat) const { return view_of(flat, Layout(variable.shape()), offset); }
  };

  std::vector<Piece> pieces_;
  Device device_;
  int64_t size_ = 0;
  DType dtype_ = DType::float32;
};

/// One iteration's change of the parameters and of the gradient.
struct Secant {
  Tensor move;
  Tensor turn;
  /// Their inner product, which `remember` sets.
  double curvature = 0;
};

class LbfgsMethod final : public Method {
 public:
  explicit LbfgsMethod(const LBFGSOptions& options) : options_(options) {
    const SettingsOf check("LBFGS");
    check.at_least("max_iterations", options.max_iterations, 1);
    check.at_least("history", options.history, 1);
    check.not_negative("gradient_tolerance", options.gradient_tolerance);
    check.not_negative("change_tolerance", options.change_tolerance);
  }

  bool searches() const override { return true; }

  void step(std::span<const Member> members, std::span<const GroupSettings> groups, const Tensor& loss,
            const Evaluate* evaluate, const Tensor& /*condition*/) override {
    // A history says nothing of another set of parameters.
    if (trained_ != trained_among(members)) history_.clear();
    trained_ = trained_among(members);
    if (is_just_loaded_) {
      for (Secant& secant : std::exchange(history_, {})) remember(std::move(secant));
      is_just_loaded_ = false;
    }
    const Flattened parameters(members, trained_);
    Place place{parameters.values(), loss.item<double>(), parameters.gradient()};
    try {
      int64_t iterations = 0;
      while (iterations < options_.max_iterations && iterate(parameters, *evaluate, groups[0].learning_rate, place)) {
        ++iterations;
      }
    } catch (...) {
      parameters.move_to(place.values);
      throw;
    }
    // The last point that was tried need not be the one that was taken.
    parameters.move_to(place.values);
  }

  void save(NamedTensors& state) const override {
    state.add("history", tensor(static_cast<int64_t>(history_.size())));
    if (!history_.empty()) state.add("trained", tensor(trained_));
    for (size_t i = 0; i < history_.size(); ++i) {
      state.add(text(i, ".s"), history_[i].move);
      state.add(text(i, ".y"), history_[i].turn);
    }
  }

  std::unique_ptr<Method> restored(StateReader& reader, std::span<const Member> members) const override {
    auto method = std::make_unique<LbfgsMethod>(options_);
    const int64_t count = reader.count("history");
    if (count == 0) return method;
    const Tensor trained = reader.tensor("trained", {std::ssize(members)}, DType::boolean);
    method->trained_ = trained.defined() ? trained.to_vector<bool>() : trained_among(members);
    const Flattened parameters(members, method->trained_);
    const auto read = [&](const std::string& name, const Tensor& old) {
      return reader.replacement(name, parameters.shape(), parameters.dtype(), parameters.device(), old);
    };
    const Secant none;
    for (int64_t i = 0; i < count; ++i) {
      const Secant& old = i < std::ssize(history_) ? history_[i] : none;
      method->append({read(text(i, ".s"), old.move), read(text(i, ".y"), old.turn)});
      if (!reader.has(text(i, ".s"))) break;
    }
    method->is_just_loaded_ = true;
    return method;
  }

 private:
  struct Place {
    Tensor values;
    double loss;
    Tensor gradient;
  };

  /// Moves `place` by one line search, and returns whether to go on.
  bool iterate(const Flattened& parameters, const Evaluate& evaluate, double rate, Place& place) {
    if (!std::isfinite(place.loss) ||
        !(vector_norm(place.gradient, INFINITY).item<double>() > options_.gradient_tolerance))
      return false;
    const Tensor direction = descent(place.gradient);
    const LinePoint start{0, place.loss, inner_product(place.gradient, direction).item<double>()};
    // Without a history the direction has the scale of the gradient, which says nothing of the distance to go.
    const double first =
        history_.empty() ? rate * std::min(1.0, 1 / vector_norm(place.gradient, 1).item<double>()) : rate;
    if (!(start.slope < 0 && first > 0)) return false;

    const auto probe = [&](double distance) {
      parameters.move_to(place.values + distance * direction);
      const auto value = evaluate().item<double>();
      const Tensor gradient = parameters.gradient();
      return LinePoint{distance, value, inner_product(gradient, direction).item<double>(), gradient};
    };
    const double resolution = options_.change_tolerance / vector_norm(direction, INFINITY).item<double>();
    const LinePoint found = wolfe_search(probe, start, first, resolution);
    if (found.distance == 0) {
      // The history may be what misleads it, as after the loss has changed; the next step starts afresh.
      history_.clear();
      return false;
    }

    const Tensor move = found.distance * direction;
    remember({move, found.gradient - place.gradient});
    const double decrease = place.loss - found.value;
    place = {place.values + move, found.value, found.gradient};
    return decrease > options_.change_tolerance && found.distance > resolution;
  }

  void remember(Secant secant) {
    secant.curvature = inner_product(secant.move, secant.turn).item<double>();
    // Only a positive curvature keeps every direction downhill.
    if (std::isnormal(secant.curvature) && secant.curvature > 0) append(std::move(secant));
  }

  void append(Secant secant) {
    if (std::ssize(history_) == options_.history) history_.pop_front();
    history_.push_back(std::move(secant));
  }

  /// Minus the gradient, times the inverse Hessian that the history implies: the two-loop recursion.
  Tensor descent(const Tensor& gradient) const {
    Tensor direction = -gradient;
    if (history_.empty()) return direction;
    std::vector<double> weights(history_.size());
    for (size_t i = history_.size(); i-- > 0;) {
      weights[i] = inner_product(history_[i].move, direction).item<double>() / history_[i].curvature;
      direction -= weights[i] * history_[i].turn;
    }
    direction *= history_.back().curvature / inner_product(history_.back().turn, history_.back().turn).item<double>();
    for (size_t i = 0; i < history_.size(); ++i) {
      direction += (weights[i] - inner_product(history_[i].turn, direction).item<double>() / history_[i].curvature) *
                   history_[i].move;
    }
    return direction;
  }

  LBFGSOptions options_;
  std::vector<bool> trained_;  // when the history was made
  std::deque<Secant> history_;
  bool is_just_loaded_ = false;  // if so, the history lacks its curvatures
};

}  // namespace

LBFGS::LBFGS(const std::vector<Tensor>& parameters, const LBFGSOptions& options)
    : Optimizer("LBFGS", parameters, options.learning_rate, 0, std::make_unique<LbfgsMethod>(options)) {}

}  // namespace subgrad
