"""For MkDocs: the README is the first page, and the examples that pages link to are on the site."""

import re
from pathlib import Path

from markdown import Extension
from markdown.preprocessors import Preprocessor
from mkdocs.structure.files import File

ROOT = Path(__file__).parent.parent


class Examples(Extension, Preprocessor):
    """Fences a docstring's examples, which Markdown would take for quotations."""

    def extendMarkdown(self, md):
        md.preprocessors.register(self, "examples", priority=29)

    def run(self, lines):
        text = "\n".join(lines)
        fenced = re.sub(r"(?m)^>>> .*(\n.+)*", "```pycon\n\\g<0>\n```", text)
        return lines if "```" in text else fenced.split("\n")


def on_config(config):
    config.markdown_extensions.append(Examples())


def on_files(files, config):
    readme = (ROOT / "README.md").read_text().replace("](docs/", "](")
    files.append(File.generated(config, "index.md", content=readme))
    for path in [*ROOT.glob("examples/**/*.py"), *ROOT.glob("examples/**/*.yml"), ROOT / "LICENSE"]:
        name = path.relative_to(ROOT).as_posix()
        files.append(File.generated(config, name, abs_src_path=str(path)))
    for name in ("CONTRIBUTING.md", "CHANGELOG.md"):
        text = (ROOT / name).read_text().replace("](docs/", "](")
        files.append(File.generated(config, name, content=text))


def on_page_markdown(markdown, **_):
    return markdown.replace("../examples/", "examples/")
