"""Usage: pages.py FOLDER

Adds to the copy of the manual in FOLDER what a site needs: the API reference, the navigation, and a page for each
source file or folder that the manual links to.
"""

import re
import sys
from pathlib import Path

import api
from api import ROOT, read, write


def append(page: Path, text: str) -> None:
    write(page, read(page) + text)


def toctree(pages: list[str], options: str = "") -> str:
    return "\n".join(["\n```{toctree}\n:hidden:", options, *pages, "```\n"]) if pages else ""


def add_navigation(site: Path) -> None:
    """Follows the table at the end of the README. Sphinx fails if a page is then missing from the navigation."""
    manual = read(site / "README.md").partition("\n## Manual\n")[2]
    listed: set[str] = set()
    for chapter, cells in re.findall(r"^\| (.+?) \|(.*\.md.*)$", manual, re.M):
        pages = [page for page in dict.fromkeys(re.findall(r"\]\(([^)#]+\.md)", cells)) if page not in listed]
        listed.update(pages)
        append(site / "README.md", toctree(pages, f":caption: {chapter}\n"))
    # Such as docs/performance/zen5.md, which goes under docs/performance.md.
    for page in sorted(listed):
        folder = site / page.removesuffix(".md")
        children = [child.relative_to(site).as_posix() for child in sorted(folder.glob("*.md"))]
        append(site / page, toctree([f"/{child}" for child in children if child not in listed]))


def add_source(site: Path, path: Path) -> None:
    """Writes `examples/maxout.cpp.md` for `examples/maxout.cpp`, which is where MyST looks for a link's target."""
    name = path.relative_to(ROOT)
    if (site / f"{name}.md").exists():
        return
    if path.is_dir():
        body = ""
        for child in sorted(path.glob("[!._]*")):
            is_shown = child.is_dir() or child.suffix in (".cpp", ".hpp", ".py")
            body += f"- [`{child.name}`]({path.name}/{child.name})\n" if is_shown else f"- `{child.name}`\n"
            if is_shown:
                add_source(site, child)
    else:
        language = {".cpp": "cpp", ".hpp": "cpp", ".py": "python", ".json": "json"}.get(path.suffix, "none")
        body = f"`````{language}\n{read(path)}`````\n"
    write(site / f"{name}.md", f"---\norphan: true\nnosearch: true\n---\n# {name}\n\n{body}")


def main(site: Path) -> None:
    append(site / "docs/reference.md", toctree(api.write_pages(site)))
    add_navigation(site)
    for page in list(site.rglob("*.md")):
        for link in re.findall(r"\]\(([^)#:\s]+)", read(page)):
            target = (page.parent / link).resolve()
            if not target.is_file() and target.is_relative_to(site) and (ROOT / target.relative_to(site)).exists():
                add_source(site, ROOT / target.relative_to(site))


if __name__ == "__main__":
    main(Path(sys.argv[1]).resolve())
