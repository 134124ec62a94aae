//! Images, checked and made small enough for a model. One that does not decode would fail the client's whole turn.
//!
//! A large PNG or JPEG is scaled while it is decoded. A progressive JPEG (up to 6 bytes a pixel), an interlaced PNG,
//! a GIF and a WebP must fit in memory whole.

use std::io::{BufRead, Cursor, Seek, SeekFrom};

use base64::{Engine, prelude::BASE64_STANDARD};
use image::{
    DynamicImage, GrayImage, ImageDecoder, ImageError, ImageFormat, ImageReader, Rgb, RgbImage, Rgba, RgbaImage,
    codecs::jpeg::JpegEncoder,
};
use serde::{Deserialize, Serialize};

use super::error::DocumentError;

pub const MAX_IMAGE_FILE_BYTES: u64 = 256 << 20;

/// 750 KB once in base64.
pub const MAX_IMAGE_BYTES: usize = 750_000 / 4 * 3;

const MAX_SIDE_PIXELS: u32 = 2000;

/// A larger PNG or JPEG is scaled while it is decoded, so that its pixels are never all in memory.
const MAX_DECODED_PIXELS: u64 = 16_000_000;

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct ScaledImage {
    pub base64: String,
    pub mime_type: String,
    /// The width and height in the file.
    pub stored: (u32, u32),
    /// `None` if the file is passed on as it is.
    pub shown: Option<(u32, u32)>,
}

impl ScaledImage {
    fn new(bytes: &[u8], format: ImageFormat, stored: (u32, u32), shown: Option<(u32, u32)>) -> Self {
        Self { base64: BASE64_STANDARD.encode(bytes), mime_type: format.to_mime_type().to_owned(), stored, shown }
    }
}

/// The format of a file that starts with `head`, if models can see it.
pub fn format_of(head: &[u8]) -> Option<ImageFormat> {
    use ImageFormat::{Gif, Jpeg, Png, WebP};
    image::guess_format(head).ok().filter(|format| [Png, Jpeg, Gif, WebP].contains(format))
}

impl From<ImageError> for DocumentError {
    fn from(error: ImageError) -> Self {
        if matches!(error, ImageError::Limits(_)) { Self::TooLarge } else { Self::damaged(error) }
    }
}

/// The image in `input`, in at most `max_bytes`.
pub fn scale(mut input: impl BufRead + Seek, max_bytes: usize) -> Result<ScaledImage, DocumentError> {
    let size = input.seek(SeekFrom::End(0))?;
    input.rewind()?;
    let format = format_of(input.fill_buf()?).ok_or(DocumentError::Binary)?;
    let (stored, orientation) = {
        let mut header = decoder(&mut input, format)?;
        (header.dimensions(), header.orientation()?)
    };
    input.rewind()?;
    let reduced = match format {
        _ if u64::from(stored.0) * u64::from(stored.1) <= MAX_DECODED_PIXELS => None,
        ImageFormat::Png => reduced_png(&mut input).map_err(DocumentError::damaged)?,
        ImageFormat::Jpeg => reduced_jpeg(&mut input).map_err(DocumentError::damaged)?,
        _ => None,
    };
    let mut picture = match reduced {
        Some(picture) => picture,
        None => DynamicImage::from_decoder(decoder(&mut input, format)?)?,
    };
    if stored.0.max(stored.1) <= MAX_SIDE_PIXELS && size <= max_bytes as u64 {
        let mut bytes = Vec::new();
        input.rewind()?;
        input.read_to_end(&mut bytes)?;
        return Ok(ScaledImage::new(&bytes, format, stored, None));
    }

    if picture.width().max(picture.height()) > MAX_SIDE_PIXELS {
        picture = picture.thumbnail(MAX_SIDE_PIXELS, MAX_SIDE_PIXELS);
    }
    picture.apply_orientation(orientation);
    encode(picture, format, stored, max_bytes)
}

/// A picture that was drawn here, and has no transparency.
pub(super) fn of_pixels(picture: DynamicImage) -> Result<ScaledImage, DocumentError> {
    let size = (picture.width(), picture.height());
    encode(picture, ImageFormat::Png, size, MAX_IMAGE_BYTES)
}

fn encode(
    mut picture: DynamicImage,
    format: ImageFormat,
    stored: (u32, u32),
    max_bytes: usize,
) -> Result<ScaledImage, DocumentError> {
    // PNG keeps the text in a screenshot sharp, where it fits.
    let mut format = if format == ImageFormat::Jpeg { format } else { ImageFormat::Png };
    loop {
        let mut encoded = Vec::new();
        if format == ImageFormat::Png {
            picture.write_to(Cursor::new(&mut encoded), format)?;
        } else {
            JpegEncoder::new_with_quality(&mut encoded, 80).encode_image(&on_white(&picture))?;
        }
        if encoded.len() <= max_bytes {
            return Ok(ScaledImage::new(&encoded, format, stored, Some((picture.width(), picture.height()))));
        } else if format == ImageFormat::Jpeg {
            let side = picture.width().max(picture.height()) * 2 / 3;
            picture = picture.thumbnail(side, side);
        }
        format = ImageFormat::Jpeg;
    }
}

/// Reads from the start of `input`.
fn decoder<R: BufRead + Seek>(input: &mut R, format: ImageFormat) -> Result<impl ImageDecoder, DocumentError> {
    input.rewind()?;
    let mut reader = ImageReader::with_format(input, format);
    // The worker's limit is the one that counts.
    reader.no_limits();
    Ok(reader.into_decoder()?)
}

/// Averages blocks of pixels as the rows go by. `None` for an interlaced image, whose rows come in no such order.
fn reduced_png(input: impl BufRead + Seek) -> Result<Option<DynamicImage>, png::DecodingError> {
    let mut decoder = png::Decoder::new(input);
    decoder.set_transformations(png::Transformations::normalize_to_color8());
    let mut reader = decoder.read_info()?;
    let (width, height) = reader.info().size();
    if reader.info().interlaced {
        return Ok(None);
    }
    let (block, channels) = (width.max(height).div_ceil(MAX_SIDE_PIXELS), reader.output_color_type().0.samples());
    let mut picture = RgbaImage::new(width.div_ceil(block), height.div_ceil(block));
    let mut sums = vec![[0u64; 4]; picture.width() as usize];
    for y in 0..picture.height() {
        sums.fill([0; 4]);
        let rows = block.min(height - y * block);
        for _ in 0..rows {
            let Some(row) = reader.next_row()? else { return Ok(None) };
            for (sum, pixels) in sums.iter_mut().zip(row.data().chunks(block as usize * channels)) {
                for pixel in pixels.chunks_exact(channels) {
                    sum.iter_mut().zip(pixel).for_each(|(sum, value)| *sum += u64::from(*value));
                }
            }
        }
        for (x, sum) in (0..).zip(&sums) {
            let count = u64::from(rows) * u64::from(block.min(width - x * block));
            let [first, second, third, fourth] = sum.map(|sum| (sum / count) as u8);
            picture[(x, y)] = Rgba(match channels {
                1 => [first, first, first, 255],
                2 => [first, first, first, second],
                3 => [first, second, third, 255],
                _ => [first, second, third, fourth],
            });
        }
    }
    Ok(Some(picture.into()))
}

/// Decodes at a half, a quarter or an eighth of the size. `None` for the rare kinds that are neither grey nor RGB.
fn reduced_jpeg(input: impl BufRead) -> Result<Option<DynamicImage>, jpeg_decoder::Error> {
    let mut decoder = jpeg_decoder::Decoder::new(input);
    let (width, height) = decoder.scale(MAX_SIDE_PIXELS as u16, MAX_SIDE_PIXELS as u16)?;
    let (width, height) = (u32::from(width), u32::from(height));
    Ok(match decoder.info().map(|info| info.pixel_format) {
        Some(jpeg_decoder::PixelFormat::L8) => GrayImage::from_raw(width, height, decoder.decode()?).map(Into::into),
        Some(jpeg_decoder::PixelFormat::RGB24) => RgbImage::from_raw(width, height, decoder.decode()?).map(Into::into),
        _ => None,
    })
}

/// JPEG has no transparency, and dropping it would show dark drawings on black.
fn on_white(picture: &DynamicImage) -> RgbImage {
    let picture = picture.to_rgba8();
    RgbImage::from_fn(picture.width(), picture.height(), |x, y| {
        let [red, green, blue, alpha] = picture[(x, y)].0.map(u16::from);
        Rgb([red, green, blue].map(|value| ((value * alpha + 255 * (255 - alpha)) / 255) as u8))
    })
}
