"""XML, parsed safely, with errors that say where."""

from pathlib import Path
from xml.etree.ElementTree import Element, ParseError

from defusedxml import DefusedXmlException, ElementTree

from boxsieve.errors import InputError
from boxsieve.formats.parsing.text import byte_blocks, read_text


def parse_xml(file: Path, encoding: str, limit: int) -> Element:
    # XML names its own encoding, but labelling tools on Windows write the local one without saying.
    content = (
        b"".join(byte_blocks(file, limit))
        if encoding == "utf-8"
        else read_text(file, encoding, limit)
    )
    try:
        root = ElementTree.fromstring(content)
    except DefusedXmlException:
        raise InputError(f"{file}: the XML declares entities, which are not allowed") from None
    except ParseError as error:
        reason = str(error).partition(": line")[0]
        advice = "; if the text is not UTF-8, give --encoding" if "token" in reason else ""
        raise InputError(
            f"{file}, line {error.position[0]}: not valid XML ({reason}){advice}"
        ) from None
    except (ValueError, LookupError) as error:
        raise InputError(f"{file}: {error}; name the file's encoding with --encoding") from None
    for element in root.iter():
        element.tag = element.tag.rpartition("}")[2].lower()
    return root


def text_of(element: Element, tag: str) -> str:
    return (element.findtext(tag) or "").strip()
