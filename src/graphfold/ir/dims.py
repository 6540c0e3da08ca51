"""Symbolic integers: polynomials over symbols and over the few functions that shapes need.

Expressions are canonical and interned, so `a == b` proves that two are equal at run time, and
`a != b` proves nothing. A constant is always a plain `int`.
"""

import math
from collections.abc import Iterable

type Dim = int | Expr
type Shape = tuple[Dim, ...]
type Monomial = tuple[int, ...]
"""The numbers of the atoms that are multiplied, in ascending order."""
type Terms = dict[Monomial, int]

MAX_DIM = 2**31 - 1
_MAX_TERMS = 64
"""An expression with more terms, factors or arguments is wrapped in an atom, so no step costs more than the last."""


class Expr:
    """A polynomial. An atom, which is a symbol or a function of `args`, also has a `function`."""

    __slots__ = ("args", "function", "hi", "label", "lo", "space", "terms")

    def __init__(self, space: Space, terms: Terms, lo: float = -math.inf, hi: float = math.inf) -> None:
        self.space = space
        self.terms = terms
        self.lo = lo
        self.hi = hi
        self.function = ""
        self.args: Shape = ()
        self.label = ""

    def __add__(self, other: Dim) -> Dim:
        return self if other == 0 else self.space.polynomial(_combine(self.terms, _terms(other), 1))

    def __sub__(self, other: Dim) -> Dim:
        return self if other == 0 else self.space.polynomial(_combine(self.terms, _terms(other), -1))

    def __rsub__(self, other: int) -> Dim:
        return self.space.polynomial(_combine(_terms(other), self.terms, -1))

    def __neg__(self) -> Dim:
        return 0 - self

    def __mul__(self, other: Dim) -> Dim:
        if other == 1:
            return self
        (own_lo, own_hi), (other_lo, other_hi) = bounds(self), bounds(other)
        if max(len(self.terms) * len(_terms(other)), _degree(self) + _degree(other)) > _MAX_TERMS:
            reach = max(-own_lo, own_hi) * max(-other_lo, other_hi)
            result: Dim = self.space.atom("product", (self, other), -reach, reach)
        else:
            result = self.space.polynomial(_multiply(self.terms, _terms(other)))
        if own_lo >= 0 and other_lo >= 0 and isinstance(result, Expr):
            # Expanding (h - 2) * (w - 2) would lose what is known of each factor.
            result.lo = max(result.lo, own_lo * other_lo)
        return result

    __radd__ = __add__
    __rmul__ = __mul__

    def __repr__(self) -> str:
        return _spell(self, depth=3)


class Space:
    """The symbols of one model, and every expression over them."""

    def __init__(self) -> None:
        self.atoms: list[Expr] = []
        self._interned: dict[object, Expr] = {}
        self.symbols = 0
        """How many there are."""
        self.has_guarded = False
        """Some expression allows for a size of zero."""
        self.is_outdated = False
        """A size has been proved positive since then, so deriving them again may give simpler ones."""

    def dim(self, label: str = "") -> Expr:
        """A new size, equal to no other."""
        symbol = self._new_atom("dim", (), 0, MAX_DIM)
        symbol.label = label
        return symbol

    def datum(self) -> Expr:
        """A new integer from a tensor's data. It has no bounds, so arithmetic on it could wrap."""
        return self._new_atom("datum", (), -math.inf, math.inf)

    def atom(self, function: str, args: Shape, lo: float, hi: float) -> Dim:
        if lo == hi and math.isfinite(lo):
            return int(lo)
        known = self._interned.get((function, args))
        if known is None:
            known = self._interned[function, args] = self._new_atom(function, args, lo, hi)
        known.lo = max(known.lo, lo)
        return known

    def polynomial(self, terms: Terms) -> Dim:
        if len(terms) <= 1:
            monomial, coefficient = next(iter(terms.items()), ((), 0))
            if not monomial:
                return coefficient
            if coefficient == 1 and len(monomial) == 1:
                return self.atoms[monomial[0]]
        key = tuple(sorted(terms.items()))
        known = self._interned.get(key)
        if known is None:
            known = self._interned[key] = Expr(self, dict(key))
        return known if len(terms) <= _MAX_TERMS else self.atom("product", (known, 1), *bounds(known))

    def _new_atom(self, function: str, args: Shape, lo: float, hi: float) -> Expr:
        atom = Expr(self, {(len(self.atoms),): 1}, lo, hi)
        atom.function, atom.args = function, args
        self.atoms.append(atom)
        self.symbols += not args
        return atom


# What is known


def bounds(dim: Dim) -> tuple[float, float]:
    if isinstance(dim, int):
        return dim, dim
    if dim.function:
        return dim.lo, dim.hi
    lo = hi = 0.0
    for monomial, coefficient in dim.terms.items():
        term_lo = term_hi = float(coefficient)
        for number in monomial:
            atom = dim.space.atoms[number]
            corners = [a * b if a and b else 0.0 for a in (term_lo, term_hi) for b in (atom.lo, atom.hi)]
            term_lo, term_hi = min(corners), max(corners)
        lo, hi = lo + term_lo, hi + term_hi
    return max(lo, dim.lo), hi


def at_least(dim: Dim, least: int) -> bool:
    return dim >= least if isinstance(dim, int) else dim.lo >= least or bounds(dim)[0] >= least


def at_most(a: Dim, b: Dim) -> bool:
    """Whether a <= b is proved."""
    if isinstance(b, int):
        return bounds(a)[1] <= b
    if isinstance(a, int):
        return at_least(b, a)
    if (a.function == "min" and b in a.args) or (b.function == "max" and a in b.args):
        return True
    if a.function == "floordiv" and a.args[0] == b and at_least(b, 0) and at_least(a.args[1], 1):
        return True
    return at_least(b - a, 0)


def differ(a: Dim, b: Dim) -> bool:
    """Whether a != b is proved."""
    return at_most(a + 1, b) or at_most(b + 1, a)


def zero_implies(a: Dim, b: Dim) -> bool:
    """Whether the size b is proved to be zero wherever the size a is."""
    if a == b or b == 0 or at_least(a, 1) or exact_quotient(b, a) is not None:
        return True
    if isinstance(a, int) or isinstance(b, int) or len(a.terms) > 1 or len(b.terms) > 1:
        return False
    vanishing = _vanishes_with(b)
    return all(atom.lo >= 1 or atom in vanishing or _parts(atom) <= vanishing for atom in atoms(a))


def _parts(size: Expr) -> set[Dim]:
    return set(size.args) if size.function == "broadcast" else {size}


def _vanishes_with(monomial: Expr) -> set[Dim]:
    return {part for atom in atoms(monomial) for part in (atom, *_parts(atom))}


def is_bounded(dim: Dim) -> bool:
    """Whether it is made of sizes alone, on which arithmetic is taken not to wrap."""
    return isinstance(dim, int) or all(math.isfinite(atom.hi) for atom in atoms(dim))


def atoms(dim: Dim) -> list[Expr]:
    if isinstance(dim, int):
        return []
    return [dim.space.atoms[n] for n in dict.fromkeys(n for monomial in dim.terms for n in monomial)]


def simpler(a: Dim, b: Dim) -> Dim:
    """Of two spellings of one size, the one that goes back further, which more sizes will share."""
    return min(a, b, key=lambda size: max((n for monomial in _terms(size) for n in monomial), default=-1))


def assume_positive(dim: Dim) -> bool:
    """Record that the model fails on every input where this size is zero, and say if that is news."""
    if isinstance(dim, int) or dim.lo >= 1:
        return False
    pending: list[Dim] = [dim]
    while pending:
        size = pending.pop()
        if isinstance(size, int) or size.lo >= 1:
            continue
        size.lo = 1
        size.space.is_outdated |= size.space.has_guarded
        if size.function in ("broadcast", "min"):
            pending += size.args
        elif len(size.terms) == 1:
            pending += [atom for atom in atoms(size) if atom.lo >= 0]
    return True


# Functions


def product(factors: Iterable[Dim]) -> Dim:
    result: Dim = 1
    for factor in factors:
        result = factor * result
    return result


def exact_quotient(a: Dim, b: Dim) -> Dim | None:
    """The polynomial q with a = q * b, if there is one."""
    if isinstance(a, int):
        return a // b if isinstance(b, int) and b != 0 and a % b == 0 else None
    if b == 0:
        return None
    divisor, rest, quotient = _terms(b), a.terms, {}
    lead = max(divisor, key=_degree_order)
    while rest:
        top = max(rest, key=_degree_order)
        factors = list(top)
        for number in lead:
            if number not in factors:
                return None
            factors.remove(number)
        coefficient, remainder = divmod(rest[top], divisor[lead])
        if remainder:
            return None
        quotient[tuple(factors)] = coefficient
        rest = _combine(rest, _multiply({tuple(factors): coefficient}, divisor), -1)
    return a.space.polynomial(quotient)


def floor_div(a: Dim, b: Dim) -> Dim:
    """a // b, for a divisor that is positive wherever the result is used."""
    if isinstance(a, int) and isinstance(b, int):
        return a // b
    if (quotient := exact_quotient(a, b)) is not None:
        return quotient
    if isinstance(a, Expr) and isinstance(b, int):
        return _floor_div_by_constant(a, b)
    lo, hi = bounds(a)
    return _space_of(a, b).atom("floordiv", (a, b), min(lo, 0), max(hi, 0))


def _floor_div_by_constant(a: Expr, b: int) -> Dim:
    space = a.space
    whole = space.polynomial({m: c // b for m, c in a.terms.items() if c // b and (c % b == 0 or not m)})
    rest = a - whole * b
    if isinstance(rest, int):
        return whole
    common = math.gcd(b, *(c for m, c in rest.terms.items() if m))
    if common > 1:
        reduced = space.polynomial({m: c // common for m, c in rest.terms.items() if c // common})
        return whole + floor_div(reduced, b // common)
    offset = rest.terms.get((), 0)
    inner = rest - offset
    if isinstance(inner, Expr) and inner.function == "floordiv" and isinstance(inner.args[1], int):
        return whole + floor_div(inner.args[0] + offset * inner.args[1], inner.args[1] * b)
    lo, hi = (bound // b if math.isfinite(bound) else bound for bound in bounds(rest))
    return whole + space.atom("floordiv", (rest, b), lo, hi)


def ceil_div(a: Dim, b: int) -> Dim:
    return floor_div(a + (b - 1), b)


def floor_mod(a: Dim, b: Dim) -> Dim:
    result = a - floor_div(a, b) * b
    if isinstance(result, Expr) and at_least(b, 1):
        result.lo = max(result.lo, 0)
    return result


def minimum(a: Dim, b: Dim) -> Dim:
    if at_most(a, b):
        return a
    if at_most(b, a):
        return b
    (a_lo, a_hi), (b_lo, b_hi) = bounds(a), bounds(b)
    return _space_of(a, b).atom("min", _unordered([a, b]), min(a_lo, b_lo), min(a_hi, b_hi))


def maximum(a: Dim, b: Dim) -> Dim:
    if at_most(b, a):
        return a
    if at_most(a, b):
        return b
    (a_lo, a_hi), (b_lo, b_hi) = bounds(a), bounds(b)
    return _space_of(a, b).atom("max", _unordered([a, b]), max(a_lo, b_lo), max(a_hi, b_hi))


def equal(a: Dim, b: Dim) -> Dim:
    """1 if a == b, else 0."""
    if a == b or differ(a, b):
        return int(a == b)
    return _space_of(a, b).atom("equal", _unordered([a, b]), 0, 1)


def less(a: Dim, b: Dim) -> Dim:
    """1 if a < b, else 0."""
    if at_most(b, a):
        return 0
    return 1 if at_most(a + 1, b) else _space_of(a, b).atom("less", (a, b), 0, 1)


def select(condition: Dim, a: Dim, b: Dim) -> Dim:
    """a where the condition is not zero, else b."""
    if condition == 0:
        return b
    if a == b or differ(condition, 0):
        return a
    (a_lo, a_hi), (b_lo, b_hi) = bounds(a), bounds(b)
    if condition == a and a_lo == 0:
        a_lo = 1
    _space_of(condition).has_guarded = True
    return _space_of(condition).atom("select", (condition, a, b), min(a_lo, b_lo), max(a_hi, b_hi))


def broadcast(a: Dim, b: Dim) -> Dim:
    """The size that results when the two are broadcast, given that they can be."""
    if a == b or b == 1:
        return a
    if isinstance(a, int):
        return b if a == 1 else a
    if isinstance(b, int):
        return b
    flat = _parts(a) | _parts(b)
    parts = _unordered(flat if len(flat) <= _MAX_TERMS else [a, b])
    if never_one := [part for part in parts if at_least(part, 2)]:
        return never_one[0]
    parts = tuple(part for part in parts if not _is_capped_copy(part, parts))
    if len(parts) == 1:
        return parts[0]
    los, his = zip(*map(bounds, parts), strict=True)
    return a.space.atom("broadcast", parts, max(min(los), 0), max(his))


def broadcast_shapes(shapes: Iterable[Shape]) -> Shape:
    result: Shape = ()
    for shape in shapes:
        if shape != result and shape:
            short, long = sorted((result, shape), key=len)
            extra = len(long) - len(short)
            result = long[:extra] + tuple(map(broadcast, long[extra:], short))
    return result


def _is_capped_copy(size: Dim, others: Shape) -> bool:
    """min(n, cap) with cap > 1 broadcasts against n only where the two are equal."""
    if not isinstance(size, Expr) or size.function != "min":
        return False
    cap, capped = size.args
    return isinstance(cap, int) and cap > 1 and capped in others


# Polynomial arithmetic


def _terms(dim: Dim) -> Terms:
    return dim.terms if isinstance(dim, Expr) else {(): dim} if dim else {}


def _combine(a: Terms, b: Terms, sign: int) -> Terms:
    total = dict(a)
    for monomial, coefficient in b.items():
        total[monomial] = total.get(monomial, 0) + sign * coefficient
        if not total[monomial]:
            del total[monomial]
    return total


def _multiply(a: Terms, b: Terms) -> Terms:
    total: Terms = {}
    for left, left_coefficient in a.items():
        for right, right_coefficient in b.items():
            monomial = tuple(sorted(left + right))
            total[monomial] = total.get(monomial, 0) + left_coefficient * right_coefficient
    return {monomial: coefficient for monomial, coefficient in total.items() if coefficient}


def _degree(dim: Dim) -> int:
    return 0 if isinstance(dim, int) else max(map(len, dim.terms))


def _degree_order(monomial: Monomial) -> tuple[int, Monomial]:
    return len(monomial), monomial[::-1]


def _unordered(args: Iterable[Dim]) -> Shape:
    """The one order for the arguments of a commutative function: constants first."""
    return tuple(sorted(set(args), key=lambda arg: (isinstance(arg, Expr), list(_terms(arg).items()))))


def _space_of(*dims: Dim) -> Space:
    return next(dim.space for dim in dims if isinstance(dim, Expr))


def _spell(dim: Dim, depth: int) -> str:
    if isinstance(dim, int):
        return str(dim)
    if dim.args and depth:
        return f"{dim.function}({', '.join(_spell(arg, depth - 1) for arg in dim.args)})"
    if dim.function:
        return dim.label or f"?{next(iter(dim.terms))[0]}"
    terms = []
    for monomial, coefficient in sorted(dim.terms.items(), key=lambda term: -len(term[0])):
        factors = [_spell(dim.space.atoms[number], depth) for number in monomial]
        terms.append("*".join(factors if coefficient == 1 and factors else [str(coefficient), *factors]))
    return " + ".join(terms).replace("+ -", "- ")
