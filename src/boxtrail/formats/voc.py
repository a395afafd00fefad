"""Pascal VOC datasets: one XML file per image."""

from dataclasses import dataclass
from pathlib import Path
from xml.etree import ElementTree

from boxtrail.errors import InputError
from boxtrail.formats.images import ImageIndex
from boxtrail.formats.labels import Dataset, Label, choose_split, find_image, group_by_split, label_image
from boxtrail.formats.plain_text import read_bytes, read_text
from boxtrail.limits import MAX_DATASET_FILE_BYTES, MAX_LABEL_FILE_BYTES
from boxtrail.names import ClassNames

BOX_ORDER = "xyxy"


@dataclass(frozen=True, slots=True)
class _VocObject:
    name: str
    box: list[float]
    difficult: bool


@dataclass(frozen=True, slots=True)
class _VocFile:
    file: Path
    image_name: str
    size: tuple[float, float]
    objects: list[_VocObject]


def read_voc(root: Path, files: list[Path], split: str | None, order: str | None) -> Dataset:
    """`root` holds the files and, somewhere below it, their images."""
    groups = _listed_splits(root, files) or group_by_split(files, root, by_folder=True)
    chosen, keys = choose_split(groups, split, root)
    if chosen != "all":
        files = groups[keys[0]]
    annotations = [_parse(file) for file in files]
    objects = [item for annotation in annotations for item in annotation.objects]
    numbers = {name: number for number, name in enumerate(sorted({item.name for item in objects}))}
    # VOC counts pixels from 1 and includes the last one. Files with a 0 or a fraction do not follow that.
    if order is None and all(value >= 1 and value.is_integer() for item in objects for value in item.box):
        for item in objects:
            item.box[0] -= 1
            item.box[1] -= 1
    index = ImageIndex(root)
    images = []
    for annotation in annotations:
        file, name = annotation.file, annotation.image_name
        # The XML's own name comes first: <filename> goes stale when a pair of files is renamed.
        path = find_image(index, f"{file.parent.name}/{file.stem}", file, name)
        if not (path := path or find_image(index, name, file)):
            raise InputError(f"{file}: cannot find its image below {root}")
        labels = [Label(item.box, numbers[item.name], False, item.difficult) for item in annotation.objects]
        images.append(label_image(path, labels, order or BOX_ORDER, str(file), annotation.size))
    return Dataset(images, ClassNames(enumerate(numbers)), "Pascal VOC", chosen)


def _listed_splits(root: Path, files: list[Path]) -> dict[str, list[Path]]:
    groups: dict[str, list[Path]] = {}
    for split in ("train", "val", "test"):
        for listing in (
            *root.glob(f"ImageSets/Main/{split}.txt"),
            *root.glob(f"*/ImageSets/Main/{split}.txt"),
        ):
            by_stem = {file.stem: file for file in files if listing.parents[2] in file.parents}
            for stem in filter(None, map(str.strip, read_text(listing, MAX_DATASET_FILE_BYTES).splitlines())):
                if stem not in by_stem:
                    raise InputError(f"{listing} lists {stem!r}, which has no XML file")
                groups.setdefault(split, []).append(by_stem[stem])
    return groups


def _parse(file: Path) -> _VocFile:
    content = read_bytes(file, MAX_LABEL_FILE_BYTES)
    try:
        root = ElementTree.fromstring(content)
    except (ElementTree.ParseError, LookupError, ValueError) as error:
        raise InputError(f"cannot read {file} as XML: {error}") from error
    if root.tag != "annotation":
        raise InputError(f"{file} is not a Pascal VOC file: it starts with <{root.tag}>, not <annotation>")

    def number(element: ElementTree.Element, tag: str, default: str = "") -> float:
        text = element.findtext(tag, "").strip() or default
        try:
            return float(text)
        except ValueError as error:
            raise InputError(f"{file}: expected a number in {tag}, but found {text!r}") from error

    objects = []
    for element in root.findall("object"):
        if not (name := element.findtext("name", "").strip()):
            raise InputError(f"{file}: an object has no name")
        box = [number(element, f"bndbox/{tag}") for tag in ("xmin", "ymin", "xmax", "ymax")]
        difficult = element.findtext("difficult", "").strip().lower() in ("1", "1.0", "true")
        objects.append(_VocObject(name, box, difficult))
    size = (number(root, "size/width", "0"), number(root, "size/height", "0"))
    return _VocFile(file, root.findtext("filename", ""), size, objects)
