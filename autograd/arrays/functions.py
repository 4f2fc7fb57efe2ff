"""NumPy's functions on Values: ours where one has a rule, and otherwise NumPy's own code.

Most of that code only moves items about, or is written in ufuncs, which come back to us.
"""

import inspect
from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np

from ..engine.value import Value
from ..tracing import Condition
from .array import ValueArray, wrap
from .masks import is_boolean

F = TypeVar("F", bound=Callable[..., Any])

RULES: dict[Any, Callable[..., Any]] = {}
ON_MASKS: set[Any] = set()  # the functions whose rules take masks as NumPy takes bools. Others get real bools
_PLAIN = np.empty(0)
_NOT_GIVEN = inspect.signature(np.sum).parameters["keepdims"].default  # NumPy's own code passes it on


def implements(*functions: Any, on_masks: bool = False) -> Callable[[F], F]:
    """Make the decorated function the rule for some of NumPy's."""

    def register(rule: F) -> F:
        RULES.update(dict.fromkeys(functions, rule))
        ON_MASKS.update(functions if on_masks else ())
        return rule

    return register


def dispatch(ours: Any, function: Any, types: Any, args: tuple[Any, ...], options: dict[str, Any]) -> Any:
    """Run a function that has one of our objects among its arguments."""
    if function not in RULES:
        return by_numpy(function, *args, **options)
    is_on_a_mask = type(ours) is not ValueArray and function not in ON_MASKS and is_boolean(ours)
    if is_on_a_mask and all(map(is_boolean, filter(_is_array, (*args, *options.values())))):
        return function(*map(_decided, args), **{name: _decided(x) for name, x in options.items()})
    options = {name: x for name, x in options.items() if x is not _NOT_GIVEN}
    out, rule = options.pop("out", None), RULES[function]
    try:
        result = rule(*args, **options)
    except TypeError:
        _check_arguments(function, rule, args, options)
        raise
    if out is None:
        return result
    out[...] = result
    return out


def _is_array(x: Any) -> bool:
    return isinstance(x, (Value, Condition, list)) or hasattr(x, "__array__")


def _decided(x: Any) -> Any:
    return np.asarray(x) if _is_array(x) else x


def _check_arguments(function: Any, rule: Any, args: tuple[Any, ...], options: dict[str, Any]) -> None:
    """Name NumPy's function, rather than our rule, if it was given an option that the rule lacks."""
    try:
        inspect.signature(rule).bind(*args, **options)
    except TypeError as error:
        raise TypeError(f"on Values, {function.__module__}.{function.__name__}: {error}") from None


def by_numpy(function: Any, /, *args: Any, **options: Any) -> Any:
    """NumPy's own code for a function. Where that needs floats, the error names the function."""
    try:
        with np.errstate(all="ignore"):  # arithmetic on Values never warns
            result = _PLAIN.__array_function__(function, (np.ndarray,), args, options)
    except (TypeError, AttributeError) as error:
        if not any(word in str(error) for word in ("Value", "'O'", "object", "not supported for the input")):
            raise
        raise refusal(f"{function.__module__}.{function.__name__}") from error
    return type(result)(map(wrap, result)) if type(result) in (tuple, list) else wrap(result)


def refusal(name: str) -> TypeError:
    """The error for something that has no rule."""
    return TypeError(
        f"{name} does not take Values. Write it in functions that do, or give it a derivative with custom_op"
    )
