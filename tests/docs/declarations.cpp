#include <algorithm>
#include <map>
#include <stdexcept>

#include "declarations.hpp"
#include "text.hpp"

namespace subgrad::docs {
namespace {

constexpr size_t npos = std::string::npos;

std::string word_before(const std::string& text, size_t end) {
  size_t start = end;
  while (start > 0 && is_word(text[start - 1])) --start;
  return text.substr(start, end - start);
}

std::string word_after(const std::string& text, size_t start) {
  size_t end = start;
  while (end < text.size() && is_word(text[end])) ++end;
  return text.substr(start, end - start);
}

std::string on_one_line(const std::string& code) {
  std::string joined;
  for (const std::string& line : lines_of(code)) {
    joined += (joined.empty() || joined.back() == '(' ? "" : " ") + trimmed(line);
  }
  return joined;
}

/// Breaks a long declaration after a comma.
std::string wrapped(const std::string& line, const std::string& indent) {
  constexpr size_t width = 116;
  const size_t comma = line.rfind(", ", width - indent.size() - 1);
  if (indent.size() + line.size() <= width || comma == npos) return indent + line;
  return indent + line.substr(0, comma + 1) + '\n' + wrapped(line.substr(comma + 2), indent + "    ");
}

/// A function's declaration without what only its definition needs.
std::string signature(const std::string& head) {
  std::string text = on_one_line(head);
  if (const size_t initializers = text.find(") : "); initializers != npos) text.erase(initializers + 1);
  for (const char* noise : {"[[gnu::always_inline]] ", "[[nodiscard]] ", "inline ", " = default"}) {
    text = replaced(text, noise, "");
  }
  return replaced(replaced(text, "/*", ""), "*/", "");
}

/// Whether a user needs no word of this member of `type`.
bool goes_without_saying(const std::string& text, const std::string& type) {
  const auto is_copy = [&](const std::string& start) {
    return text.starts_with(start + "(const " + type + '&') || text.starts_with(start + '(' + type + "&&");
  };
  const bool is_internal =
      word_before(text, std::min(text.find('('), text.size())) == type && contains(text, "detail::");
  return contains(text, '~' + type) || is_copy(type) || contains(text, "operator=(") || contains(text, " override") ||
         (text.starts_with("using ") && !contains(text, " = ")) || is_internal;
}

/// The name that a declaration outside any class declares.
std::string declared_name(const std::string& text) {
  for (const std::string keyword : {"enum class ", "concept ", "using "}) {
    if (text.starts_with(keyword)) return word_after(text, keyword.size());
  }
  const size_t end = std::min({text.find('('), text.find(" = "), text.find_first_of("{;"), text.size()});
  return contains(text.substr(0, end), "operator") ? "" : word_before(text, end);
}

class HeaderReader {
 public:
  explicit HeaderReader(std::string header) : source_(std::move(header)) {}

  Declarations read() { return {trimmed(read_scope({})), names_}; }

 private:
  enum class Access { open, for_subclasses, closed };

  struct Scope {
    /// The namespaces below `subgrad`, such as "mpi::".
    std::string prefix = {};
    /// The class, if it is one.
    std::string type = {};
    std::string indent = {};
    Access access = Access::open;
  };

  /// A class of `detail` that public ones derive from.
  struct HiddenBase {
    std::string bases;
    std::string members;
  };

  bool at(std::string_view text) const { return source_.compare(at_, text.size(), text) == 0; }

  std::string take_line() {
    const size_t start = at_;
    at_ = std::min(source_.find('\n', at_), source_.size());
    return source_.substr(start, at_ - start);
  }

  /// Takes code up to the first of `stops` that is outside all brackets. A `{` stops it only if it opens a body.
  std::string take_until(std::string_view stops) {
    const size_t start = at_;
    for (int depth = 0; at_ < source_.size(); ++at_) {
      const char c = source_[at_];
      const bool is_initializer = c == '{' && (source_[at_ - 1] != ' ' || source_[at_ - 2] == '=');
      if (depth == 0 && stops.find(c) != npos && !is_initializer) return source_.substr(start, at_ - start);
      if (at("//")) take_line();
      if (c == '"' || (c == '\'' && !is_word(source_[at_ - 1]))) {
        while (source_.at(++at_) != c) at_ += source_[at_] == '\\' ? 1 : 0;
      }
      depth += c == '(' || c == '{' ? 1 : c == ')' || c == '}' ? -1 : 0;
    }
    throw std::runtime_error("this does not end: " + source_.substr(start, 80));
  }

  /// Reads up to the brace that closes the scope, or to the end of the file.
  std::string read_scope(Scope scope) {
    std::string out;
    std::string comments;
    bool after_gap = false;
    const auto emit = [&](const std::string& text) {
      if (!text.empty()) out += (after_gap && !out.empty() ? "\n" : "") + text;
      after_gap = after_gap && text.empty();
      comments.clear();
    };
    while (at_ < source_.size() && !at("}")) {
      if (at("\n\n")) {
        if (scope.access == Access::open) emit(comments);
        comments.clear();
        after_gap = true;
      }
      if (at(" ") || at("\n")) {
        ++at_;
      } else if (at("#")) {
        take_line();
      } else if (at("//")) {
        comments += scope.indent + take_line() + '\n';
      } else if (at("public:") || at("protected:") || at("private:")) {
        scope.access = at("public:") ? Access::open : at("private:") ? Access::closed : Access::for_subclasses;
        take_line();
      } else {
        const bool is_shown = scope.access == Access::open || (scope.access == Access::for_subclasses && at("virtual"));
        const std::string text = read_declaration(scope, contains(comments, "///"));
        emit(is_shown && !text.empty() ? comments + text : "");
      }
    }
    return out;
  }

  /// Its lines, or nothing if users need not see it.
  std::string read_declaration(const Scope& scope, bool has_comment) {
    if (at("namespace ")) return read_namespace(scope);
    const std::string introduction = at("template <") ? scope.indent + take_line() + '\n' : "";
    at_ = source_.find_first_not_of(" \n", at_);
    const std::string text = at("class ") || at("struct ") ? read_class(scope) : read_other(scope, has_comment);
    return text.empty() ? "" : introduction + text + '\n';
  }

  std::string read_namespace(Scope scope) {
    const std::string name = replaced(trimmed(take_until("{")).substr(10) + "::", "subgrad::", "");
    ++at_;
    scope.prefix += name;
    const std::string body = read_scope(scope);
    take_line();
    if (name == "detail::") return "";
    return name.empty() ? body : "namespace " + name.substr(0, name.size() - 2) + " {\n\n" + body + "\n}\n";
  }

  std::string read_class(const Scope& scope) {
    const Access access = at("class ") ? Access::closed : Access::open;
    std::string head = trimmed(take_until("{;"));
    if (source_[at_++] == ';') return "";
    const size_t name_end = std::min(head.find(" : "), head.size());
    const std::string name = word_before(head, name_end);
    std::string members = read_scope({scope.prefix, name, scope.indent + "  ", access});
    take_line();

    if (contains(scope.prefix, "detail::")) hidden_bases_[name] = {head.substr(name_end), members};
    if (const size_t base = head.find("detail::"); base != npos) {
      const HiddenBase& hidden = hidden_bases_[word_after(head, base + 8)];
      head = head.substr(0, name_end) + hidden.bases;
      members += hidden.members;
    }
    if (!contains(head.substr(0, name_end), "::")) add_name(scope, name);
    return scope.indent + head + (members.empty() ? " {};" : " {\n" + members + scope.indent + "};");
  }

  std::string read_other(const Scope& scope, bool has_comment) {
    const bool is_verbatim = at("enum ") || at("concept ") || at("using ") || at("inline constexpr ");
    const std::string head = take_until(is_verbatim ? ";" : "{;");
    if (source_[at_++] == '{') {
      take_until("}");
      ++at_;
    }
    const std::string remark = take_line();
    if (head.starts_with("friend ") && !contains(head, "operator")) return "";
    const std::string text = is_verbatim ? head : signature(head);
    if (!scope.type.empty() && !has_comment && goes_without_saying(text, scope.type)) return "";
    // A constraint's brackets would be taken for the parameters.
    add_name(scope, declared_name(text.starts_with("requires ") ? text.substr(text.find("> ")) : text));
    const std::string note = scope.access == Access::for_subclasses ? "  // protected" : remark;
    return (is_verbatim ? scope.indent + text : wrapped(text, scope.indent)) + ';' + note;
  }

  void add_name(const Scope& scope, const std::string& name) {
    const bool is_new = std::find(names_.begin(), names_.end(), scope.prefix + name) == names_.end();
    if (scope.type.empty() && !contains(scope.prefix, "detail::") && !name.empty() && is_new) {
      names_.push_back(scope.prefix + name);
    }
  }

  std::string source_;
  size_t at_ = 0;
  std::vector<std::string> names_;
  std::map<std::string, HiddenBase> hidden_bases_;
};

}  // namespace

Declarations public_declarations(const std::string& header) { return HeaderReader(header).read(); }

}  // namespace subgrad::docs
