"""Finds flat shapes in a PNG. It stands in for your vision system."""

import base64
import json
import math
import struct
import sys
import zlib
from collections import Counter

COLOURS = {"white": (255, 255, 255), "black": (0, 0, 0), "red": (255, 0, 0), "green": (0, 160, 0), "blue": (0, 0, 255)}
SHAPES = {"rectangle": 1, "circle": math.pi / 4, "triangle": 0.5}  # the share of its box that each fills


def read_png(data):
    """The width, the height and the name of the colour at each (x, y)."""
    width, height, *encoding = struct.unpack(">IIBBBBB", data[16:29])
    if data[:4] != b"\x89PNG" or encoding != [8, 2, 0, 0, 0]:
        sys.exit("this example reads only 8-bit RGB PNG files, without alpha or interlacing")
    packed, at = b"", 8
    while at < len(data):
        size, kind = struct.unpack(">I4s", data[at : at + 8])
        if kind == b"IDAT":
            packed += data[at + 8 : at + 8 + size]
        at += size + 12
    raw, stride = zlib.decompress(packed), 3 * width + 1
    pixels, above = {}, bytes(stride + 2)
    for y in range(height):
        above = row = unfiltered(raw[y * stride : (y + 1) * stride], above)
        for x in range(width):
            pixels[x, y] = colour_name(row[3 * x + 3 : 3 * x + 6])
    return width, height, pixels


def unfiltered(line, above):
    """PNG stores each byte as its difference from a guess. Rows here start with one spare black pixel."""
    row = bytearray(3)
    for i, byte in enumerate(line[1:]):
        left, up, corner = row[i], above[i + 3], above[i]
        errors = {value: abs(left + up - corner - value) for value in (left, up, corner)}
        guesses = (0, left, up, (left + up) // 2, min(errors, key=errors.get))
        row.append((byte + guesses[line[0]]) % 256)
    return row


def colour_name(rgb):
    return min(COLOURS, key=lambda name: math.dist(COLOURS[name], rgb))


def regions(pixels, background):
    """Each patch of touching pixels of one colour."""
    left = {point: colour for point, colour in pixels.items() if colour != background}
    while left:
        start, colour = left.popitem()
        patch = [start]
        for x, y in patch:
            for point in ((x - 1, y), (x + 1, y), (x, y - 1), (x, y + 1)):
                if left.get(point) == colour:
                    del left[point]
                    patch.append(point)
        yield colour, patch


def describe(colour, patch):
    xs, ys = [x for x, _ in patch], [y for _, y in patch]
    x1, y1, x2, y2 = min(xs), min(ys), max(xs) + 1, max(ys) + 1
    filled = len(patch) / ((x2 - x1) * (y2 - y1))
    shape = min(SHAPES, key=lambda name: abs(SHAPES[name] - filled))
    return {"label": f"{colour} {shape}", "box": [x1, y1, x2, y2]}


def detect(data_url):
    width, height, pixels = read_png(base64.b64decode(data_url.partition(",")[2]))
    background = Counter(pixels.values()).most_common(1)[0][0]
    return {
        "image": {"width": width, "height": height, "background": background},
        "objects": [describe(colour, patch) for colour, patch in regions(pixels, background)],
    }


if __name__ == "__main__":
    print(json.dumps(detect(json.load(sys.stdin)["input"])))
