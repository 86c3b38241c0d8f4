"""Reads a flame graph back from its SVG."""

from dataclasses import dataclass
from xml.etree import ElementTree

SVG = "{http://www.w3.org/2000/svg}"


@dataclass
class Box:
    name: str  # the first line of its tooltip
    figures: str
    label: str
    x: float
    y: float
    width: float
    colour: tuple


def read_box(group):
    name, figures = group.findtext(SVG + "title").split("\n")
    rect = group.find(SVG + "rect").attrib
    place = [float(rect[key]) for key in ("x", "y", "width")]
    colour = tuple(bytes.fromhex(rect["fill"][1:]))
    return Box(name, figures, group.findtext(SVG + "text", ""), *place, colour)


class Picture:
    def __init__(self, path):
        root = ElementTree.parse(path).getroot()
        self.tags = {element.tag.removeprefix(SVG) for element in root.iter()}
        self.boxes = [read_box(group) for group in root.findall(SVG + "g")]
        self.text = "\n".join(text.text or "" for text in root.findall(SVG + "text"))

    def box(self, function):
        [box] = [box for box in self.boxes if box.name.split(" ")[0] == function]
        return box

    def share(self, function):
        return self.box(function).width / self.box("all").width
