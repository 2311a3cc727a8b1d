"""Builds the manual as a static site with Zensical. `make docs` runs this module.

The pages in docs/ are plain Markdown that also reads well in the repository. Zensical knows only one folder, so this
module copies docs/ to build/docs/pages, and adds each file outside docs/ that a page links to. The navigation is the
table of contents in docs/index.md.
"""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import yaml

from support.cli import ROOT

ROOT_PAGES = {
    "SECURITY.md": "project/security.md",
    "CHANGELOG.md": "project/changelog.md",
    "CONTRIBUTING.md": "project/contributing.md",
}
# Code comes first in this pattern, so that text in code that looks like a link is left alone.
_CODE_OR_LINK = re.compile(r"(?ms:^ *```.*?^ *```)|`[^`\n]*`|\]\((?![a-z]+:)(?P<path>[^)#\s]+)(?P<anchor>#[^)]*)?\)")
_NOT_SEARCHED = "---\nsearch:\n  exclude: true\n---\n\n"
_IMAGES = (".png", ".svg", ".jpg")


class ManualError(Exception):
    """A mistake in the manual, such as a link to a file that does not exist."""


class SitePages:
    """The folder of pages that Zensical reads."""

    def __init__(self, root, folder):
        self.root = root
        self.docs = root / "docs"
        self.folder = folder
        self.added = set()
        self.broken_links = []

    def site_path(self, source):
        """Return the path in the site's folder for a file or folder of the repository."""
        name = source.relative_to(self.root).as_posix()
        if name in ROOT_PAGES:
            return ROOT_PAGES[name]
        if source.is_dir():
            return f"repository/{name}/index.md"
        if source.is_relative_to(self.docs):
            return source.relative_to(self.docs).as_posix()
        # Zensical skips hidden files and folders, such as .ci/run.
        name = re.sub(r"(^|/)\.", r"\1dot-", name)
        return f"repository/{name}" if source.suffix in _IMAGES else f"repository/{name}.md"

    def add(self, source):
        """Write the site's copy of a file or folder, and of everything that it links to."""
        if source in self.added:
            return
        self.added.add(source)
        target = self.folder / self.site_path(source)
        target.parent.mkdir(parents=True, exist_ok=True)
        title = f"{_NOT_SEARCHED}# {source.relative_to(self.root).as_posix()}\n\n"
        if source.is_dir():
            entries = sorted(
                entry.name for entry in source.iterdir() if not entry.name.startswith((".", "__pycache__"))
            )
            listing = "".join(f"- [`{name}`]({name})\n" for name in entries)
            target.write_text(title + self._with_site_links(listing, source))
        elif source.suffix == ".md":
            target.write_text(self._with_site_links(source.read_text(), source))
        elif target.suffix == ".md":
            target.write_text(f"{title}`````{source.suffix[1:] or 'text'}\n{source.read_text()}\n`````\n")
        else:
            shutil.copyfile(source, target)

    def _with_site_links(self, text, source):
        """Return the Markdown with each relative link changed to where its target is in the site."""
        base = source if source.is_dir() else source.parent

        def replace(match):
            if not match["path"]:
                return match[0]
            linked = (base / match["path"]).resolve()
            if not (linked.exists() and linked.is_relative_to(self.root)):
                self.broken_links.append(f"{source.relative_to(self.root)} links to {match['path']}, which is missing")
                return match[0]
            self.add(linked)
            path = os.path.relpath(self.site_path(linked), Path(self.site_path(source)).parent)
            return f"]({path}{match['anchor'] or ''})"

        return _CODE_OR_LINK.sub(replace, text)

    def navigation(self):
        """Return Zensical's `nav`. Each `##` heading of docs/index.md is a part, and its list has the part's pages."""
        navigation = [{"Home": "index.md"}]
        listed = {self.docs / "index.md"}
        for part in (self.docs / "index.md").read_text().split("\n## ")[1:]:
            entries = []
            for title, path in re.findall(r"^- \[(.+?)\]\(([^)#]+\.md)\)", part, re.MULTILINE):
                page = (self.docs / path).resolve()
                if page.name == "index.md":
                    # The index of a folder, such as the rules, brings the folder's other pages with it.
                    others = sorted(set(page.parent.glob("*.md")) - {page})
                    children = [{child.stem: self.site_path(child)} for child in others]
                    entries.append({title: [self.site_path(page), *children]})
                    listed.update(others)
                else:
                    entries.append({title: self.site_path(page)})
                listed.add(page)
            if entries:
                navigation.append({part.partition("\n")[0]: entries})
        unlisted = sorted(str(page.relative_to(self.root)) for page in set(self.docs.rglob("*.md")) - listed)
        if unlisted:
            raise ManualError(f"Add these pages to the table of contents in docs/index.md: {', '.join(unlisted)}")
        return navigation


def build(root):
    """Build the site of the repository at `root` in build/docs/site. Raise ManualError if the manual has a mistake."""
    folder = root / "build" / "docs"
    shutil.rmtree(folder, ignore_errors=True)
    pages = SitePages(root, folder / "pages")
    for file in sorted(pages.docs.rglob("*")):
        if file.is_file():
            pages.add(file)
    if pages.broken_links:
        raise ManualError("\n".join(pages.broken_links))
    settings = yaml.safe_load(Path(__file__).with_name("site.yaml").read_text())
    (folder / "mkdocs.yml").write_text(yaml.safe_dump(settings | {"nav": pages.navigation()}))
    if subprocess.run([sys.executable, "-m", "zensical", "build", "--strict"], cwd=folder, check=False).returncode:
        raise ManualError("The site was not built. The messages above name the pages.")
    return folder / "site"


if __name__ == "__main__":
    try:
        site = build(ROOT).relative_to(ROOT)
    except ManualError as error:
        sys.exit(str(error))
    print(f"To read the site, run: python3 -m http.server --bind 127.0.0.1 --directory {site}")
