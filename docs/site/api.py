"""Writes the pages of the API reference: one for each subject in the table of docs/reference.md.

Doxygen parses the headers and Breathe renders them. This module chooses what they see, and in which order.
"""

import re
import subprocess
from pathlib import Path
from xml.etree.ElementTree import Element, SubElement, parse

ROOT = Path(__file__).resolve().parents[2]
SUBJECT_ROW = re.compile(r"^\| ([^|]+) \| (\[`.+) \| (.+) \|$", re.M)
# clang-format ends a namespace with a comment, unless it holds a single line.
DETAIL = re.compile(
    r"^namespace (?:subgrad::)?(detail[\w:]*) \{(\n.*\n(?=\}$)|(?s:.*?)(?=^\}  // namespace (?:subgrad::)?\1$)).*", re.M
)


def read(path: Path) -> str:
    return path.read_text(encoding="utf-8")


def write(path: Path, text: str) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text, encoding="utf-8")


def public_headers() -> dict[str, str]:
    """The text of each header that the entry headers reach, by its path. cmake/install_headers.cmake has the rule."""
    headers: dict[str, str] = {}
    pending = [f"include/subgrad/{entry.name}" for entry in ROOT.glob("include/subgrad/*.hpp")]
    while pending:
        path = pending.pop()
        if path not in headers:
            headers[path] = read(ROOT / path)
            for name in re.findall(r"^#include <subgrad/(.+)>", headers[path], re.M):
                pending.append(name if "/" in name else f"include/subgrad/{name}")
    return dict(sorted(headers.items()))


def copy_header(folder: Path, path: str, text: str) -> str:
    """Copies a header for Doxygen, and returns the Markdown that shows it, or nothing if it declares nothing public.

    Doxygen would drop the `//` comments that state a rule for the declarations after them. So the copy is cut into
    several files at those comments, which become prose. Names lose their `subgrad::`.
    """
    stem = path.replace("/", "_")
    text = re.sub(r";( +)// (?!NOLINT)", r";\1///< ", text)
    write(folder / f"{stem}.hpp", "".join(f"namespace {name} {{{body}}}\n" for name, body in DETAIL.findall(text)))
    frame = "namespace mpi {\n%s}\n" if "namespace subgrad::mpi {" in text else "%s"
    text = DETAIL.sub("", text)
    text = re.sub(r"^(//.*\n)*#.*|^(\}  // )?namespace subgrad.*|^(class|struct) \w+;$", "", text, flags=re.M)
    text = re.sub(r"^( +)// (.*\n)\n?", r"\1/// \2", text, flags=re.M)
    markdown = ""
    for number, part in enumerate(re.split(r"((?:^//(?: .*)?\n)+)", text, flags=re.M)):
        if number % 2 == 1:
            markdown += "\n" + re.sub(r"^// ?", "", part, flags=re.M)
        elif part.strip():
            write(folder / f"{stem}.{number}.hpp", frame % part)
            markdown += f"\n```{{doxygenfile}} {stem}.{number}.hpp\n```\n"
            for code, name in re.findall(r"^(concept (\w+).*?;)\n\n", part, re.M | re.S):
                markdown += f"```{{doxygenconcept}} {name}\n```\n```cpp\n{code}\n```\n"
    title = Path(path).stem.replace("_", " ").capitalize()
    title = re.sub(r"\b(Ctc|Fft|Idx|Isa|Onnx)\b", lambda acronym: acronym[0].upper(), title)
    return f"\n## {title}\n\nDeclared in `{path}`.\n{markdown}" if "{doxygenfile}" in markdown else ""


def is_noise(member: Element, owner: str) -> bool:
    """Whether a reader of the class `owner` needs no word of this member."""
    name, arguments = member.findtext("name", ""), member.findtext("argsstring", "")
    home = member.findtext("qualifiedname", "").removesuffix(f"::{name}")
    if member.get("kind") == "friend":
        return not name.startswith("operator")
    if member.get("prot") == "private" or "override" in arguments or (home != owner and "detail::" not in home):
        return True
    if home == owner and member.find("*/para") is not None:
        return False
    is_constructor = name == owner.split("::")[-1]
    is_copy = name == "operator=" or (is_constructor and re.match(rf"\((const )?{name} &[&\w]*\)", arguments))
    is_internal = member.get("prot") == "protected" or (is_constructor and "detail::" in arguments)
    return bool(is_copy) or is_internal or name.startswith("~")


def public_bases(compound: Element, xml: Path) -> list[Element]:
    bases = []
    for base in compound.findall("basecompoundref"):
        is_internal = "detail" in base.get("refid", "")
        bases += public_bases(parse(xml / f"{base.get('refid')}.xml").getroot()[0], xml) if is_internal else [base]
    return bases


def tidy(file: Path) -> None:
    """Edits Doxygen's XML for a class, a namespace or a file, where neither Doxygen nor Breathe has a setting."""
    tree = parse(file)
    compound = tree.getroot()[0]
    for section in compound.findall("sectiondef"):
        for member in section.findall("memberdef"):
            member.attrib.pop("inline", None)
            if compound.get("kind") in ("class", "struct") and is_noise(member, compound.findtext("compoundname", "")):
                section.remove(member)
            elif member.get("id", "").startswith("classdetail"):  # Breathe shows it only as the class's own.
                member.set("id", file.stem + member.get("id", ""))
                member.findall("location")[0].attrib = compound.findall("location")[0].attrib
            for clause in member.findall("requiresclause"):
                remark = SubElement(member.findall("detaileddescription")[0], "para")
                remark.text = "Requires "
                SubElement(remark, "computeroutput").text = "".join(clause.itertext()).strip()
        if section.find("memberdef") is None:
            compound.remove(section)
    bases = public_bases(compound, file.parent)
    for child in list(compound):
        if child.get("prot") == "private" or child.tag in ("basecompoundref", "derivedcompoundref", "includes"):
            compound.remove(child)
    compound.extend(bases)
    tree.write(file, encoding="utf-8")


def write_pages(site: Path) -> list[str]:
    """Writes site/docs/api/, makes the subjects in site/docs/reference.md lead there, and returns the new pages."""
    reference = read(site / "docs/reference.md")
    rows = list(SUBJECT_ROW.finditer(reference))
    # A header goes with the longest path in the table that fits it.
    sections = {start: "" for row in rows for start in re.findall("`(.+?)`", row[2])}
    for path, text in public_headers().items():
        if section := copy_header(site / "headers", path, text):
            fitting = [start for start in sections if path.startswith(start)]
            if not fitting:
                raise SystemExit(f"The table in docs/reference.md has no subject for the public header {path}")
            sections[max(fitting, key=len)] += section

    subprocess.run(["doxygen", ROOT / "docs/site/Doxyfile"], cwd=site, check=True)
    for file in site.glob("xml/*.xml"):
        if file.stem not in ("index", "Doxyfile") and "detail" not in file.stem:
            tidy(file)

    pages = []
    for row in rows:
        title, starts, use = row[1], re.findall("`(.+?)`", row[2]), row[3]
        page = "api/" + re.sub(r"\W+", "-", title.lower()) + ".md"
        opening = f"These names are in the namespace `subgrad`, or `sg` for short. {use.replace('](', '](../')}"
        write(site / "docs" / page, f"# {title}\n\n{opening} for examples.\n" + "".join(map(sections.pop, starts)))
        reference = reference.replace(row[0], f"| [{title}]({page}) | `{'`, `'.join(starts)}` | {use} |")
        pages.append(page)
    write(site / "docs/reference.md", reference)
    return pages
