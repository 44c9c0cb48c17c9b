//! The ratios as an SVG: bars on a logarithmic axis that grow from "as fast as the peer".

use serde::{Deserialize, Serialize};

use crate::report::figure;
use crate::rounds::Spread;

#[derive(Serialize, Deserialize)]
pub struct Bar {
    pub work: String,
    pub peer: String,
    pub ratio: Spread,
    pub goal: Option<f64>,
}

const WIDTH: f64 = 900.0;
const AXIS_LEFT: f64 = 330.0;
const AXIS_RIGHT: f64 = 820.0;
const TOP: f64 = 76.0;
const LINE: f64 = 17.0;
const AHEAD: &str = "#2f7fc1";
const SHORT: &str = "#d9730d";
const INK: &str = "#24292f";
const FAINT: &str = "#d8dee4";

/// Powers of two, as exponents.
struct Axis {
    low: i32,
    high: i32,
}

impl Axis {
    fn around(bars: &[Bar]) -> Self {
        let ends = |bar: &Bar| [bar.ratio.low, bar.ratio.high, bar.goal.unwrap_or(1.0)];
        let exponents = || bars.iter().flat_map(ends).map(f64::log2);
        Self {
            low: exponents().fold(-1.0, f64::min).floor() as i32,
            high: exponents().fold(1.0, f64::max).ceil() as i32,
        }
    }

    fn x(&self, ratio: f64) -> f64 {
        let share = (ratio.log2() - f64::from(self.low)) / f64::from(self.high - self.low);
        AXIS_LEFT + share * (AXIS_RIGHT - AXIS_LEFT)
    }
}

pub fn draw(bars: &[Bar]) -> String {
    let axis = Axis::around(bars);
    let (mut shapes, mut y) = (String::new(), TOP);
    for group in bars.chunk_by(|a, b| a.work == b.work) {
        y += LINE * 0.4;
        shapes += &text(16.0, y, r#"font-weight="bold""#, &group[0].work);
        for bar in group {
            y += LINE;
            shapes += &draw_bar(bar, &axis, y);
        }
        y += LINE;
    }
    let mut grid = String::new();
    for exponent in axis.low..=axis.high {
        let (ratio, colour) = (2f64.powi(exponent), if exponent == 0 { INK } else { FAINT });
        let x = axis.x(ratio);
        grid += &line((x, TOP - 4.0), (x, y), colour, 1.0);
        grid += &text(
            x,
            TOP - 14.0,
            r#"text-anchor="middle""#,
            &format!("{ratio}×"),
        );
    }
    let title = "Calls a second, as a multiple of the peer's";
    let legend = "Bar: median. Line: range of the rounds. Diamond: goal. \
                  Orange: short of the goal, or without one, slower than the peer.";
    let heading = text(16.0, 18.0, r#"font-weight="bold" font-size="15""#, title)
        + &text(16.0, 38.0, "", legend);
    let height = y + LINE;
    format!(
        r#"<svg xmlns="http://www.w3.org/2000/svg" width="{WIDTH}" height="{height:.0}" viewBox="0 0 {WIDTH} {height:.0}" font-family="sans-serif" font-size="12" fill="{INK}">
<rect width="{WIDTH}" height="{height:.0}" fill="white"/>
{heading}{grid}{shapes}</svg>
"#
    )
}

fn draw_bar(bar: &Bar, axis: &Axis, y: f64) -> String {
    let Spread { low, median, high } = bar.ratio;
    let met = median >= bar.goal.unwrap_or(1.0);
    let colour = if met { AHEAD } else { SHORT };
    let value = format!("{}×", figure(median));
    let diamond = bar.goal.map(|goal| {
        let (x, top) = (axis.x(goal), y - 5.0);
        format!("<path d=\"M{x:.1} {top:.1}l4 5l-4 5l-4 -5z\" fill=\"white\" stroke=\"{INK}\"/>\n")
    });
    text(28.0, y, "", &bar.peer)
        + &line((axis.x(1.0), y), (axis.x(median), y), colour, 11.0)
        + &line((axis.x(low), y), (axis.x(high), y), INK, 1.0)
        + &diamond.unwrap_or_default()
        + &text(WIDTH - 16.0, y, r#"text-anchor="end""#, &value)
}

fn line((x1, y1): (f64, f64), (x2, y2): (f64, f64), colour: &str, width: f64) -> String {
    format!(
        "<path d=\"M{x1:.1} {y1:.1}L{x2:.1} {y2:.1}\" stroke=\"{colour}\" stroke-width=\"{width}\"/>\n"
    )
}

/// Centred on `y`. The labels are Markdown, whose backticks are dropped.
fn text(x: f64, y: f64, attributes: &str, label: &str) -> String {
    let label = label
        .replace('`', "")
        .replace('&', "&amp;")
        .replace('<', "&lt;");
    let baseline = y + 4.0;
    format!("<text x=\"{x:.1}\" y=\"{baseline:.1}\" {attributes}>{label}</text>\n")
}
