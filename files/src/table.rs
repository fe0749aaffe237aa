//! Text in columns, for a terminal.

/// Cells hold what the cluster's users wrote, so nothing in them may reach the terminal as a command.
pub fn table<const N: usize>(rows: impl IntoIterator<Item = [String; N]>) -> String {
    let harmless = |cell: String| cell.replace(char::is_control, "\u{fffd}");
    let rows: Vec<_> = rows.into_iter().map(|row| row.map(harmless)).collect();
    let widths: [usize; N] = std::array::from_fn(|column| {
        rows.iter()
            .map(|row| row[column].chars().count())
            .max()
            .unwrap_or(0)
    });
    let line = |row: &[String; N]| {
        let padded = |(cell, width): (&String, usize)| {
            cell.clone() + &" ".repeat(width + 2 - cell.chars().count())
        };
        row.iter()
            .zip(widths)
            .map(padded)
            .collect::<String>()
            .trim_end()
            .to_owned()
            + "\n"
    };
    rows.iter().map(line).collect()
}
