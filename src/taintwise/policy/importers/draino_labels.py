"""Convert draino's `--node-label-expr` to label selectors.

An example is `metadata.labels.pool == 'gpu' || 'spot' in metadata.labels`. The part of draino's language that a
selector can express is also valid Python, once `&&` and `||` are replaced. So Python's `ast` parses the expression.
Nothing is evaluated.
"""

import ast
from itertools import product

from taintwise.model.errors import InputError
from taintwise.model.selectors import Requirement, Selector

_MAX_SELECTORS = 64
_MAX_LENGTH = 4000


def selectors_of(expression: str) -> list[Selector]:
    """Convert the expression to label selectors. A node satisfies the expression if any selector matches the node.

    Raises InputError if the expression is too large, or if selectors cannot express it.
    """
    if len(expression) > _MAX_LENGTH:
        raise InputError(f"--node-label-expr may have at most {_MAX_LENGTH} characters")
    try:
        tree = ast.parse(f"({expression.replace('&&', ' and ').replace('||', ' or ')})", mode="eval")
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        raise _unsupported_error(expression) from None
    return _alternatives(tree.body)


def _alternatives(node: ast.expr) -> list[Selector]:
    """Expand an expression into alternatives. For example, `(a or b) and c` gives `a,c` and `b,c`."""
    if not isinstance(node, ast.BoolOp):
        return [Selector([_requirement(node)])]
    selectors, *other_operands = map(_alternatives, node.values)
    for operand in other_operands:
        if isinstance(node.op, ast.Or):
            selectors = selectors + operand
        else:
            selectors = [left & right for left, right in product(selectors, operand)]
        if len(selectors) > _MAX_SELECTORS:
            raise InputError(f"--node-label-expr expands to more than {_MAX_SELECTORS} selectors, which is the limit")
    return selectors


def _requirement(node: ast.expr) -> Requirement:
    """Convert one comparison to a selector's requirement. Raise an error if there is no equivalent."""
    match node:
        case ast.Compare(ast.Constant(str(key)), [ast.In() | ast.NotIn() as test], [right]) if _is_labels(right):
            return Requirement(key, "Exists" if isinstance(test, ast.In) else "DoesNotExist")
        case ast.Compare(left, [ast.Eq() | ast.NotEq() as test], [value]):
            values = [value]
        case ast.Compare(left, [ast.In() | ast.NotIn() as test], [ast.List(values)]) if values:
            pass
        case _:
            raise _unsupported_error(ast.unparse(node))
    texts = tuple(item.value for item in values if isinstance(item, ast.Constant) and isinstance(item.value, str))
    # In draino, an absent label equals ''. No selector can express that.
    if not (label := _label_key(left)) or len(texts) < len(values) or "" in texts:
        raise _unsupported_error(ast.unparse(node))
    return Requirement(label, "In" if isinstance(test, ast.Eq | ast.In) else "NotIn", texts)


def _label_key(node: ast.expr) -> str:
    """Return the key in `metadata.labels.key` or `metadata.labels['key']`, or "" for any other expression."""
    match node:
        case ast.Attribute(labels, key) | ast.Subscript(labels, ast.Constant(str(key))) if _is_labels(labels):
            return key
    return ""


def _is_labels(node: ast.expr) -> bool:
    """Return whether this part of the expression is exactly `metadata.labels`."""
    return ast.unparse(node) == "metadata.labels"


def _unsupported_error(part: str) -> InputError:
    """Return the error for a part of the expression that no label selector can express."""
    return InputError(
        f"--node-label-expr: no label selector can express {part}. Write a Policy, "
        "and set the problem's nodeSelector yourself"
    )
