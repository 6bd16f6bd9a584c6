"""MkDocs hooks that gather the site's pages from the checkout, and add and check Doxygen's reference."""

import html
import logging
import posixpath
import re
import textwrap
from collections.abc import Iterator
from pathlib import Path
from urllib.parse import urlsplit
from xml.etree import ElementTree
from xml.etree.ElementTree import Element

from mkdocs.config.defaults import MkDocsConfig
from mkdocs.structure.files import File, Files, InclusionLevel

ROOT = Path(__file__).resolve().parents[2]
DOXYGEN = ROOT / "build/doxygen"
LANGUAGES = {".hpp": "cpp", ".cu": "cuda", ".cuh": "cuda", ".txt": "text", "": "text"}
log = logging.getLogger("mkdocs.hooks")  # a warning fails the build


class SourcePage(File):
    """Shows a source file or a folder. It keeps that one's name, so the links to it need no change."""

    def is_documentation_page(self) -> bool:
        return True


def linked_file(name: str, config: MkDocsConfig) -> File:
    path = ROOT / name
    if path.suffix in (".md", ".png", ".svg", ".js"):
        return File(name, str(ROOT), config.site_dir, False, inclusion=InclusionLevel.NOT_IN_NAV)
    if path.is_dir():
        body = "\n".join(f"- [`{entry.name}`]({path.name}/{entry.name})" for entry in sorted(path.iterdir()))
    else:
        body = f"````{LANGUAGES.get(path.suffix, path.suffix[1:])}\n{path.read_text('utf-8')}````"
    page = SourcePage.generated(config, name, content="", inclusion=InclusionLevel.NOT_IN_NAV)
    page.content_string = f"---\nhide: [toc]\nsearch: {{exclude: true}}\n---\n# `{name}`\n\n{body}\n"
    page.dest_uri = f"{name}.html"
    return page


def on_files(files: Files, config: MkDocsConfig) -> Files:
    """Adds the manual, all that its links reach, and the reference. MkDocs then reports the links that lead nowhere."""
    files = Files(file for file in files if file.src_dir != config.docs_dir)  # keeps the theme's
    manual = [path.relative_to(ROOT).as_posix() for path in [*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")]]
    waiting = [*manual, *config.extra["polyfills"]]
    while waiting:
        name = waiting.pop()
        if name in files.src_uris or name.startswith(("..", "/")) or not (ROOT / name).exists():
            continue
        file = linked_file(name, config)
        if name in manual:
            file.inclusion = InclusionLevel.INCLUDED
        files.append(file)
        if name.endswith(".md") or (ROOT / name).is_dir():
            links = re.findall(r"\]\(([\w./-]+)[#)]", file.content_string)
            waiting += [posixpath.normpath(posixpath.join(name, "..", link)) for link in links]
    for path in DOXYGEN.glob("reference/**/*.*"):
        files.append(File(path.relative_to(DOXYGEN).as_posix(), str(DOXYGEN), config.site_dir, False))
    return files


def on_page_markdown(markdown: str, **_: object) -> str:
    """Indents the rest of a numbered item by four spaces, where GitHub is content with three."""
    item = r"(?m)(^\d\. .*\n)((?:(?:   .*)?\n)*)"
    return re.sub(item, lambda lines: lines[1] + textwrap.indent(lines[2], " ") + "\n", markdown)


def on_page_content(content: str, **_: object) -> str:
    """Drops the backslash that a table needs before a bar in code, as GitHub does."""
    return re.sub(r"<td.*</td>", lambda cell: cell[0].replace("\\|", "|"), content)


def public_names() -> Iterator[tuple[str, str, Element, Element]]:
    """Gives each name, the address of its entry, its element, and the element that has its place in a header."""
    for path in sorted(DOXYGEN.glob("xml/*.xml")):
        for scope in ElementTree.parse(path).iterfind("compounddef"):
            kind, name, page = scope.get("kind"), scope.findtext("compoundname", ""), f"{scope.get('id')}.html"
            if kind in ("dir", "page") or scope.get("prot") == "private":
                continue
            yield name, page, scope, scope
            prefix = "" if kind == "file" else f"{name}::"
            for member in scope.iterfind("sectiondef/memberdef"):
                if member.get("prot") != "private":
                    name = f"{prefix}{member.findtext('name')}"
                    address = f"{page}#{member.get('id', '').rpartition('_1')[2]}"
                    yield name, address, member, member
                    for value in member.iterfind("enumvalue"):
                        yield f"{name}::{value.findtext('name')}", address, value, member


def needs_comment(element: Element) -> bool:
    if element.get("kind") in ("file", "namespace"):
        return False
    return not re.search(r"=\s*(default|delete)$", element.findtext("argsstring", ""))


def on_env(env: object, config: MkDocsConfig, **_: object) -> None:
    """Reports each public name without a comment, and puts the others into the site's search."""
    entries = config.plugins["material/search"].search_index.entries
    for name, address, element, declaration in public_names():
        parts = [*element.iterfind("briefdescription"), *element.iterfind("detaileddescription")]
        comment = "".join(text for part in parts for text in part.itertext()).strip()
        if not comment and needs_comment(element):
            place = next(declaration.iterfind("location"))
            log.warning("%s:%s: %s has no comment", place.get("file"), place.get("line"), name)
        entries.append({"location": f"reference/{address}", "title": html.escape(name), "text": html.escape(comment)})


def on_post_build(config: MkDocsConfig) -> None:
    """Checks the links in the headers' comments. Doxygen checks only those that are to names."""
    for path in DOXYGEN.glob("xml/*.xml"):
        for link in ElementTree.parse(path).iter("ulink"):
            url = urlsplit(link.get("url", ""))
            page = Path(config.site_dir, "reference", url.path or f"{path.stem}.html")
            found = page.is_file() and (not url.fragment or f'id="{url.fragment}"' in page.read_text("utf-8"))
            if not found and not url.scheme:
                log.warning("The reference's page %s links to %s, which does not exist", path.stem, url.geturl())
