"""Pages are built as trees, so that no label or path can ever be read as markup."""

from xml.etree.ElementTree import Element

from edge_sdk.base.labels import printable


def tag(name: str, /, *children: Element | str, **attributes: object) -> Element:
    """Make an element. `class_` stands for `class`, and `text_anchor` for `text-anchor`."""
    element = Element(name)
    for key, value in attributes.items():
        text = f"{value:.5g}" if isinstance(value, float) else printable(str(value))
        element.set(key.rstrip("_").replace("_", "-"), text)
    for child in children:
        if not isinstance(child, str):
            element.append(child)
        elif len(element):
            element[-1].tail = (element[-1].tail or "") + printable(child)
        else:
            element.text = (element.text or "") + printable(child)
    return element
