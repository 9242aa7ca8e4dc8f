"""A call that draws random numbers needs a key, which only its author can pass down."""

from jaxops._port.calls import LibraryCall


def apply(call: LibraryCall) -> None:
    keyword = next(filter(call.function.has_keyword, ("key", "dropout_key")), None)
    if not keyword:
        return
    rates = [call.literal(name) for name in ("p", "dropout", "dropout_p") if name in call.function.parameters]
    is_optional = call.function.parameters[keyword].default is None
    if not (is_optional and (call.literal("training") is False or 0 in rates or "random_u" in call.bound)):
        otherwise = ", or `training=False`" * ("training" in call.function.parameters)
        call.note(f"`{call.function.name}` draws random numbers: give it a jax.random.key as `{keyword}=`{otherwise}")
