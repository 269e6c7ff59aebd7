"""Arbitrary rules about images."""

from .rule import rule

image_rule = rule("images")
PNG_COLOUR_TYPE, WITH_ALPHA = 25, (4, 6)


@image_rule
def no_images(view):
    """Recorded from DeepSeek and llama.cpp, for models that read only text."""
    return not view.images


@image_rule
def at_most_one_image(view):
    """Known of vLLM's default settings, and of Llama 3.2."""
    return len(view.images) <= 1


@image_rule
def at_most_three_images(view):
    """Invented, after Groq's limit of five and Mistral's of eight."""
    return len(view.images) <= 3


@image_rule
def many_images_are_at_most_2000_pixels(view):
    """Claude's rule past 20 images, which begins here past two."""
    return len(view.images) <= 2 or all(max(image.size) <= 2000 for image in view.images)


@image_rule
def images_are_at_least_ten_pixels(view):
    """Known of Qwen."""
    return all(min(image.size) >= 10 for image in view.images)


@image_rule
def images_are_not_thin(view):
    """Invented, after Qwen's limit of 200 to 1."""
    return all(max(image.size) <= 50 * min(image.size) for image in view.images)


@rule("images", status=422)
def only_png(view):
    """Invented: a server that was built with one decoder."""
    return all(image.media_type == "image/png" for image in view.images)


@image_rule
def no_transparency(view):
    """Invented: a server that saves each image as a JPEG, and fails on an alpha channel."""
    return not any(image.is_png and image.data[PNG_COLOUR_TYPE] in WITH_ALPHA for image in view.images)


@image_rule
def each_image_is_at_most_8_kb(view):
    """Invented, after Claude's limit of 5 MB, which is counted on the base64 text too."""
    return all(len(image.encoded) <= 8000 for image in view.images)


@rule("images", status=413)
def all_images_are_at_most_4_kb(view):
    """Invented, after the limit on a body's size in any proxy."""
    return sum(len(image.encoded) for image in view.images) <= 4000


@image_rule
def no_images_in_results(view):
    """Known of Gemini 2.5, and of most hosts of Chat Completions."""
    return not any(message.images for message in view.said_by("tool"))


@image_rule
def images_are_in_one_message(view):
    """Invented, after Llama 3.2, whose template has one place for them."""
    return sum(bool(message.images) for message in view.messages) <= 1


@image_rule
def images_come_with_text(view):
    """Known of MiMo."""
    return all(message.texts for message in view.messages if message.images)


@rule()
def no_image_detail(view):
    """Invented, after Zhipu, which refuses one of its values."""
    return not any(image.detail for image in view.images)
