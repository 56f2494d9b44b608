"""Arithmetic on bands, held as a tree. Text is parsed and never run."""

import ast
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from zonewise.core.errors import InputError

#: A number, a band's name, or (operation, left, right).
Formula = float | str | tuple[str, "Formula", "Formula"]
#: How to "add", "subtract", "multiply", "divide" and "pow" two images or numbers.
Arithmetic = Mapping[str, Callable[[Any, Any], Any]]

#: A smaller denominator is rounding noise around zero, and its quotient is missing.
LEAST_DENOMINATOR = 1e-12
MAX_FORMULA_LENGTH = 500

_OPERATIONS = {
    ast.Add: "add",
    ast.Sub: "subtract",
    ast.Mult: "multiply",
    ast.Div: "divide",
    ast.Pow: "pow",
}


def _divide(top: Any, bottom: Any) -> Any:
    return np.divide(top, np.where(np.abs(bottom) < LEAST_DENOMINATOR, np.nan, bottom))


NUMPY: Arithmetic = {
    "add": np.add,
    "subtract": np.subtract,
    "multiply": np.multiply,
    "divide": _divide,
    "pow": np.power,
}


def parse(text: str, resolve: Callable[[str], Formula]) -> Formula:
    """Parse numbers, names, brackets, ``+ - * / **`` and ``sqrt``. `resolve` explains a name."""
    refusal = InputError(
        f"The formula {text[:80]!r} is not plain arithmetic. Use bands, numbers, brackets, "
        f"+ - * / ** and sqrt(), in at most {MAX_FORMULA_LENGTH} characters."
    )

    def build(node: ast.expr) -> Formula:
        match node:
            case ast.Constant(value=int() | float() as number):
                return float(number)
            case ast.Name(id=name):
                return resolve(name)
            case ast.UnaryOp(op=ast.USub(), operand=operand):
                return _joined("multiply", -1.0, build(operand))
            case ast.BinOp(left=left, op=op, right=right) if type(op) in _OPERATIONS:
                return _joined(_OPERATIONS[type(op)], build(left), build(right))
            case ast.Call(func=ast.Name(id="sqrt"), args=[operand], keywords=[]):
                return _joined("pow", build(operand), 0.5)
        raise refusal

    if len(text) > MAX_FORMULA_LENGTH:
        raise refusal
    try:
        return build(ast.parse(text.strip(), mode="eval").body)
    except (SyntaxError, OverflowError, RecursionError):
        raise refusal from None


def _joined(operation: str, left: Formula, right: Formula) -> Formula:
    if isinstance(left, float) and isinstance(right, float):
        with np.errstate(all="ignore"):
            return float(NUMPY[operation](left, right))
    return operation, left, right


def bands_of(formula: Formula) -> tuple[str, ...]:
    """The bands that a formula reads, each once."""
    if isinstance(formula, tuple):
        return tuple(dict.fromkeys(bands_of(formula[1]) + bands_of(formula[2])))
    return (formula,) if isinstance(formula, str) else ()


def evaluate(formula: Formula, bands: Mapping[str, Any], arithmetic: Arithmetic = NUMPY) -> Any:
    """Compute a formula on arrays, or on anything else that `arithmetic` can combine."""
    if isinstance(formula, tuple):
        operation, left, right = formula
        with np.errstate(all="ignore"):
            return arithmetic[operation](
                evaluate(left, bands, arithmetic), evaluate(right, bands, arithmetic)
            )
    return bands[formula] if isinstance(formula, str) else formula
