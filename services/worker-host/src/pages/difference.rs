//! Where two screenshots differ.

use std::io::{self, Cursor};

/// A channel has to differ by more than this, which the smoothing of an edge does not reach.
const TOLERANCE: u8 = 8;
const MARK: [u8; 3] = [230, 0, 90];

struct Picture {
    width: usize,
    height: usize,
    channels: usize,
    samples: Vec<u8>,
}

impl Picture {
    fn read(bytes: &[u8]) -> io::Result<Self> {
        let mut decoder = png::Decoder::new(Cursor::new(bytes));
        decoder.set_transformations(png::Transformations::normalize_to_color8());
        let mut reader = decoder.read_info()?;
        let size = reader.output_buffer_size().filter(|size| *size <= 128 << 20);
        let mut samples = vec![0; size.ok_or(io::Error::other("the screenshot is too large"))?];
        let frame = reader.next_frame(&mut samples)?;
        let (width, height) = (frame.width as usize, frame.height as usize);
        Ok(Self { width, height, channels: frame.color_type.samples(), samples })
    }

    fn pixel(&self, x: usize, y: usize) -> Option<[u8; 3]> {
        let start =
            (x < self.width && y < self.height).then(|| (y * self.width + x) * self.channels)?;
        let pixel = &self.samples[start..];
        Some(if self.channels < 3 { [pixel[0]; 3] } else { [pixel[0], pixel[1], pixel[2]] })
    }
}

/// The share of pixels that differ between two PNGs, and if there are any, a pale copy of `after` with
/// those marked. What only one of them covers differs.
pub fn between(before: &[u8], after: &[u8]) -> io::Result<(f64, Option<Vec<u8>>)> {
    if before == after {
        return Ok((0.0, None));
    }
    let (before, after) = (Picture::read(before)?, Picture::read(after)?);
    let (width, height) = (before.width.max(after.width), before.height.max(after.height));
    if width * height > 32 << 20 {
        return Err(io::Error::other("the screenshots are too large to compare"));
    }
    let (mut marked, mut changed) = (Vec::with_capacity(3 * width * height), 0);
    for (x, y) in (0..height).flat_map(|y| (0..width).map(move |x| (x, y))) {
        match before.pixel(x, y).zip(after.pixel(x, y)) {
            Some((old, new))
                if (0..3).all(|channel| old[channel].abs_diff(new[channel]) <= TOLERANCE) =>
            {
                marked.extend_from_slice(&new.map(|sample| 192 + sample / 4));
            }
            _ => {
                marked.extend_from_slice(&MARK);
                changed += 1;
            }
        }
    }
    let picture = (changed > 0).then(|| encode(width, height, &marked)).transpose()?;
    Ok((f64::from(changed) / (width * height) as f64, picture))
}

fn encode(width: usize, height: usize, samples: &[u8]) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    let mut encoder = png::Encoder::new(&mut bytes, width as u32, height as u32);
    encoder.set_color(png::ColorType::Rgb);
    encoder.set_compression(png::Compression::Fast);
    encoder.write_header()?.write_image_data(samples)?;
    Ok(bytes)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_changed_or_added_pixel_is_marked_and_a_slight_shade_is_not() {
        let grey = |height: usize, shades: &[u8]| {
            encode(2, height, &Vec::from_iter(shades.iter().flat_map(|shade| [*shade; 3]))).unwrap()
        };
        let before = grey(1, &[0, 100]);
        assert_eq!(between(&before, &grey(1, &[0, 104])).unwrap(), (0.0, None));
        let (share, marked) = between(&before, &grey(2, &[0, 200, 0, 0])).unwrap();
        let marked = Picture::read(&marked.unwrap()).unwrap();
        assert_eq!(
            (share, marked.pixel(0, 0), marked.pixel(1, 0), marked.pixel(0, 1)),
            (0.75, Some([192; 3]), Some(MARK), Some(MARK))
        );
    }
}
