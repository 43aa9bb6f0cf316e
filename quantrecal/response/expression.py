"""Parse the left side of a Python or R formula, without evaluating any of it."""

import ast
import re

#: What stands for a column, or names a function, in either language.
_TOKEN = re.compile(
    r"""
    (?P<number>(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?)L?  # R writes an integer as 2L.
    | `(?P<backticked>(?:[^`\\]|\\.)+)`
    | Q\(\s*(?P<quote>['"])(?P<quoted>.+?)(?P=quote)\s*\)
    | (?:\w+::|\w+\.)*(?P<called>\w+)(?=\s*[(=])  # A function or keyword, less its package.
    | (?P<plain>[\w.][\w.$]*)
    """,
    re.VERBOSE,
)


def parse(text: str) -> tuple[ast.expr, list[str]]:
    """The syntax tree of `text`, and the names of its columns. In the tree each is called y.

    Raises SyntaxError for text that neither language would read as arithmetic.

    >>> tree, columns = parse("base::log(`sale price`^2 + 1L)")
    >>> ast.unparse(tree), columns
    ('log(y ** 2.0 + 1.0)', ['sale price'])
    """
    columns: list[str] = []

    def in_python(token: re.Match[str]) -> str:
        if token["number"]:
            return repr(float(token["number"]))
        if token["called"]:
            return token["called"]
        name = token["quoted"] or token["plain"] or re.sub(r"\\(.)", r"\1", token["backticked"])
        if name not in columns:
            columns.append(name)
        return " y "

    code = _TOKEN.sub(in_python, text).replace("^", "**")
    return ast.parse(f"({code})", mode="eval").body, columns
