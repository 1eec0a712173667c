"""Questions about a schema as a whole: where it ends, what it may cost, and whether its bytes have one reading."""

from collections.abc import Iterator
from typing import Any

from . import nodes as n
from .describe import recursion_key, target_of

_REGIONS = (n.Prefixed, n.Sized, n.Terminated)


def below(node: n.Node) -> list[n.Node]:
    """Its children, including those of opaque nodes that the codec looks into. A recursion is not followed."""
    if isinstance(node, n.Union):
        return [field.node for field in node.fields]
    return [node.inner] if isinstance(node, n.Opaque) and node.inner else n.children(node)


def all_parts(node: n.Node) -> Iterator[n.Node]:
    """Every node that reading `node` can reach, with each recursion followed once."""
    waiting, followed = [node], set[Any]()
    while waiting:
        part = waiting.pop()
        yield part
        waiting += below(part)
        if isinstance(part, n.Recursion | n.Variant) and (key := recursion_key(part)) not in followed:
            followed.add(key)
            waiting.append(target_of(part))


def holds_nothing(node: n.Node) -> bool:
    """Whether it writes no bytes, and reads as None."""
    return isinstance(node, n.Nothing) or (isinstance(node, n.Computed) and node.value is None)


def is_greedy_bytes(node: n.Node) -> bool:
    return type(node) is n.Blob and node.length is None


def is_greedy_array(node: n.Node) -> bool:
    return isinstance(node, n.Repeat) and node.count is None and node.prefix is None


def may_seek(node: n.Node) -> bool:
    """Whether it may seek, so that its final position does not show which bytes were read."""
    return any(isinstance(part, n.Opaque) and part.may_seek for part in all_parts(node))


def takes_the_rest(node: n.Node) -> bool:
    """Whether what it reads depends on where its input ends."""

    def is_greedy(part: n.Node, followed: frozenset[Any]) -> bool:
        match part:
            case n.Recursion() | n.Variant():
                return recursion_key(part) not in followed and is_greedy(
                    target_of(part), followed | {recursion_key(part)}
                )
            case n.Blob(length=None) | n.Repeat(count=None, prefix=None) | n.Text() | n.Stripped() | n.Decimal():
                return True
            case n.Transform():
                return part.amount is None and (not part.is_stream or any(is_greedy(p, followed) for p in below(part)))
            case n.Opaque() if type(part) is n.Opaque and part.is_greedy:
                return True
        return not isinstance(part, _REGIONS) and any(is_greedy(child, followed) for child in below(part))

    return is_greedy(node, frozenset())


def amplifies(node: n.Node) -> bool:
    """Whether a few bytes could cost much: by expanding, by being read again, or as a count of empty items."""

    def repeats(part: n.Node) -> bool:
        return isinstance(part, n.Repeat | n.Until | n.Recursion | n.Variant)

    def may_work_for_nothing(item: n.Node) -> bool:
        return not n.min_size(item) and any(repeats(each) or type(each) is n.Opaque for each in all_parts(item))

    def holds_a_retry(part: n.Node) -> bool:
        retried = (each for each in all_parts(part) if isinstance(each, n.Select | n.Peek) or is_greedy_array(each))
        return any(n.fixed_size(child) is None for each in retried if each is not part for child in below(each))

    for part in all_parts(node):
        if isinstance(part, n.Transform) and part.may_expand:
            return True
        if type(part) is n.Opaque and part.may_amplify:
            return True
        if repeats(part) and (may_seek(part) or holds_a_retry(part)):
            return True
        if isinstance(part, n.Repeat | n.Until) and may_work_for_nothing(part.inner):
            return True
    return False


def is_ambiguous(node: n.Node) -> bool:
    """Whether a value that construct builds could read back as another."""

    def check(part: n.Node, is_last: bool, followed: frozenset[Any]) -> bool:
        match part:
            case n.Recursion() | n.Variant():
                key = recursion_key(part), is_last
                return key not in followed and check(target_of(part), is_last, followed | {key})
            case n.Pointer() | n.Seek() | n.Union() | n.Peek():
                return True
            case n.Opaque() if type(part) is n.Opaque and (
                part.may_seek or part.is_asymmetric or (part.is_greedy and not is_last)
            ):
                return True
            case n.Prefixed() | n.Sized() if any(isinstance(inside, n.Position) for inside in n.walk(part)):
                return True  # `Tell` counts from the region's start in building, but the stream's in parsing
            case n.Select() if not _options_are_distinct(part, is_last):
                return True
            case n.Group():
                sizeless = [n.fixed_size(field.node) == 0 for field in part.fields]
                return any(
                    check(field.node, is_last and all(sizeless[index + 1 :]), followed)
                    for index, field in enumerate(part.fields)
                )
            case n.Repeat() | n.Until():
                has_no_clear_end = is_greedy_array(part) and not (is_last and n.min_size(part.inner))
                return has_no_clear_end or check(part.inner, False, followed)
            case n.Prefixed() | n.Terminated():
                return check(part.inner, True, followed)
            case n.String(inner=n.Sized(inner=n.Stripped() as stripped)) if not any(stripped.pad):
                return check(stripped, True, followed)  # `PaddedString`, whose pad is one character of its encoding
            case n.Sized():  # it pads with zeros, which are read as content unless they are stripped
                return check(part.inner, isinstance(part.inner, n.Stripped) and part.inner.pad == b"\0", followed)
            case n.Stripped() if not is_greedy_bytes(part.inner):
                return True  # only plain bytes are checked for ending in their own padding
            case n.Transform():
                is_bounded = part.amount is not None
                return not (is_last or is_bounded or part.is_stream) or any(
                    check(child, is_last or not part.is_stream, followed) for child in below(part)
                )
            case n.Blob(length=None) | n.Text() | n.Stripped() | n.Decimal() | n.End():
                return not is_last
        is_last &= not isinstance(part, n.Padded | n.Aligned | n.Bitwise)
        return any(check(child, is_last, followed) for child in below(part))

    return check(node, True, frozenset())


def _options_are_distinct(select: n.Select, is_last: bool) -> bool:
    """Whether the options begin with different constants, so that none could read what a later one wrote."""
    options = select.options
    if is_last and isinstance(options[-1], n.Nothing) and all(map(n.min_size, options[:-1])):
        options = options[:-1]
    leads = [_leading_constant(option) for option in options]
    clashes = (a.startswith(b) or b.startswith(a) for i, a in enumerate(leads) for b in leads[i + 1 :])
    return not any(clashes)


def _leading_constant(node: n.Node) -> bytes:
    """The constant bytes that it begins with, which may be none."""
    if isinstance(node, n.Const) and n.fixed_size(node) and isinstance(node.inner, n.Blob | n.Integer):
        return bytes(node.construct.build(None))
    return _leading_constant(node.fields[0].node) if isinstance(node, n.Group) and node.fields else b""
