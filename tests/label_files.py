"""Three barges in two images, in every format, written as each tool or data set writes them."""

import json
import math

import numpy as np
from PIL import Image

SIZE = (200, 100)


def barge(x, y, degrees, length=40, beam=10):
    """Computed with complex numbers, and so apart from the package's own formula."""
    turn = np.exp(1j * math.radians(degrees))
    points = complex(x, y) + turn * np.array([-1 - 1j, 1 - 1j, 1 + 1j, -1 + 1j]).real * length / 2
    points += turn * 1j * np.array([-1, -1, 1, 1]) * beam / 2
    return np.column_stack([points.real, points.imag]).ravel().round(2).tolist()


# Image, class, centre and angle.
OBJECTS = [("a", "barge", 50, 50, 30), ("a", "tug", 120, 60, 45), ("b", "barge", 80, 70, 60)]
CLASSES = ("barge", "tug", "Dry Cargo")
CORNERS = np.array([barge(*row[2:]) for row in OBJECTS])


def tags(names, values):
    return "".join(f"<{name}>{value}</{name}>" for name, value in zip(names.split(), values))


def bndbox(c):
    values = min(c[::2]), min(c[1::2]), max(c[::2]), max(c[1::2])
    return f"<bndbox>{tags('xmin ymin xmax ymax', values)}</bndbox>"


def pairs(c):
    return list(zip(c[::2], c[1::2]))


NAMED = " ".join(
    f"{axis}_{corner}"
    for corner in ("left_top", "right_top", "right_bottom", "left_bottom")
    for axis in "xy"
)
NUMBERED = "x1 y1 x2 y2 x3 y3 x4 y4"
# From the class, the corners, and the centre and angle in degrees.
XML_OBJECTS = {
    "mar20": lambda n, c, *_: f"<name>{n}</name><robndbox>{tags(NAMED, c)}</robndbox>",
    "gaofen": lambda n, c, *_: (
        f"<possibleresult><name>{n}</name></possibleresult><points>"
        + "".join(f"<point>{x},{y}</point>" for x, y in pairs(c + c[:2]))
        + "</points>"
    ),
    "rolabelimg": lambda n, c, x, y, d: (
        f"<name>{n}</name><robndbox>"
        f"{tags('cx cy w h angle', (x, y, 40, 10, math.radians(d)))}</robndbox>"
    ),
    "hrsc": lambda n, c, x, y, d: tags(
        "Class_ID mbox_cx mbox_cy mbox_w mbox_h mbox_ang", (n, x, y, 40, 10, math.radians(d))
    ),
    "shiprs": lambda n, c, *_: f"<name>{n}</name>{bndbox(c)}<polygon>{tags(NUMBERED, c)}</polygon>",
    "corners-in-bndbox": lambda n, c, *_: (
        f"<name>{n}</name><bndbox>{tags('x0 y0 x1 y1 x2 y2 x3 y3', c)}</bndbox>"
    ),
    "labelme-xml": lambda n, c, *_: (
        f"<name>{n}</name><polygon>"
        + "".join(f"<pt>{tags('x y', point)}</pt>" for point in pairs(c))
        + "</polygon>"
    ),
    "cvat-voc": lambda n, c, x, y, d: (
        f"<name>{n}</name>{bndbox(barge(x, y, 0))}<attributes><attribute>"
        f"{tags('name value', ('rotation', d))}</attribute></attributes>"
    ),
}


def _rows(image):
    return [(name, barge(*at), *at) for own, name, *at in OBJECTS if own == image]


def _xml(style, image):
    item = "HRSC_Object" if style == "hrsc" else "object"
    body = "".join(
        f"\t<{item}>\r\n\t\t{XML_OBJECTS[style](*r)}\r\n\t</{item}>\r\n" for r in _rows(image)
    )
    wrapped = {
        "hrsc": "<HRSC_Image><Img_Resolution>1.07</Img_Resolution>"
        "<HRSC_Objects>\r\n{}</HRSC_Objects></HRSC_Image>",
        "gaofen": "<annotation><objects>\r\n{}</objects></annotation>",
    }.get(style, "<annotation verified='yes'><note></note>\r\n{}</annotation>")
    return '<?xml version="1.0"?>\r\n<!-- <object> 港 -->\r\n' + wrapped.format(body)


def _text(style, image):
    def line(name, c, *_):
        if style == "dota":
            return [*c, name, 1]
        shares = c if style == "yolo-pixels" else np.divide(c, SIZE * 4).round(6).tolist()
        return [CLASSES.index(name), *shares, *shares[: 2 * (style == "yolo-closed")]]

    header = "imagesource:GoogleEarth\r\ngsd:0.5\r\n" * (style == "dota")
    return header + "\r\n".join(" ".join(map(str, line(*row))) for row in _rows(image))


def _labelme(style, image):
    kind = {"labelme": "polygon", "anylabeling": "rotation"}[style]
    shapes = [
        dict(label=n, points=pairs(c), shape_type=kind, flags={}) for n, c, *_ in _rows(image)
    ]
    return json.dumps(dict(shapes=shapes, imagePath=f"{image}.png", imageData=None), indent=2)


def _coco(style):
    def shape(x, y, degrees):
        if style == "coco":
            return dict(segmentation=[barge(x, y, degrees)], bbox=[0, 0, 1, 1])
        bbox = [x - 20, y - 5, 40, 10]
        return dict(segmentation=[], bbox=bbox, attributes=dict(occluded=False, rotation=degrees))

    content = dict(
        images=[dict(id=ord(name), file_name=f"{name}.png") for name in "ab"],
        categories=[dict(id=5 + n, name=name) for n, name in enumerate(CLASSES[:2])],
        annotations=[
            dict(id=n, image_id=ord(image), category_id=5 + CLASSES.index(name), **shape(*at))
            for n, (image, name, *at) in enumerate(OBJECTS)
        ],
    )
    return json.dumps(content, indent=1)


def _cvat():
    def image(name):
        boxes = "".join(
            f'  <box label="{n}" xtl="{x - 20}" ytl="{y - 5}" xbr="{x + 20}" ybr="{y + 5}" '
            f'rotation="{d}" z_order="0">\n  </box>\n'
            for n, _, x, y, d in _rows(name)
        )
        return f'<image id="0" name="{name}.png" width="200" height="100">\n{boxes}</image>\n'

    return f"<annotations>\n<version>1.1</version>\n{image('a')}{image('b')}</annotations>"


TEXT_STYLES = ("dota", "yolo", "yolo-closed", "yolo-pixels")
STYLES = (*TEXT_STYLES, *XML_OBJECTS, "labelme", "anylabeling", "coco", "cvat-coco", "cvat")


def write_set(root, style):
    """Returns the label folder. The images lie in ``images`` beside it."""
    if style == "cvat":
        files = {"annotations.xml": _cvat()}
    elif "coco" in style:
        files = {"instances_default.json": _coco(style)}
    elif style in TEXT_STYLES:
        files = {f"{image}.txt": _text(style, image) for image in "ab"}
    elif style in XML_OBJECTS:
        files = {f"{image}.xml": _xml(style, image) for image in "ab"}
    else:
        files = {f"{image}.json": _labelme(style, image) for image in "ab"}
    for folder in ("images", "labels"):
        (root / folder).mkdir(parents=True)
    for name, text in files.items():
        (root / "labels" / name).write_bytes(text.encode())
    for name in "ab":
        Image.new("RGB", SIZE).save(root / "images" / f"{name}.png")
    (root / "data.yaml").write_text(f"names: {json.dumps(CLASSES)}")
    return root / "labels"
