//! Records, cut into their columns.

use rimm_bundle::{Column, ColumnForm, Role};
use rimm_measure::{Finding, Item, Job, Outcome, Run};

/// Marks an address that is held less the kernel base. No address has these bits.
const IN_IMAGE: u64 = 0xBA5E << 48;

/// The words of each column.
pub type Cells = Vec<Vec<u64>>;

#[derive(Clone)]
pub struct Row {
    pub item: Item,
    pub cells: Cells,
}

#[derive(Clone, Copy)]
pub struct Table<'a> {
    pub job: &'a Job,
    pub columns: &'a [Column],
}

impl<'a> Table<'a> {
    /// A row for each element. The record that closes the walk has no value, and gives none.
    pub fn rows(self, run: &Run, outcome: &mut Outcome) -> Vec<Row> {
        let mut rows = Vec::new();
        for item in outcome.comparable(run).into_iter().filter(|item| !item.value.is_empty()) {
            let Some(mut cells) = self.cut(&item.value, |_| true) else {
                outcome.errors.push("a record does not have the values that it should".into());
                break;
            };
            for (column, cell) in self.columns.iter().zip(&mut cells) {
                if column.form == ColumnForm::Address {
                    cell[0] = self.job.offset_of(cell[0]).map_or(cell[0], |at| IN_IMAGE | at);
                }
            }
            rows.push(Row { item: item.clone(), cells });
        }
        rows
    }

    /// Walks again. What goes unmeasured is an error in `outcome`, and gives None.
    pub async fn again(self, outcome: &mut Outcome) -> Option<Vec<Run>> {
        let (runs, _) = self.job.run_steps(&self.job.check().steps, None, None).await;
        let runs: Result<Vec<_>, _> = runs.into_iter().map(Run::complete).collect();
        runs.map_err(|error| outcome.errors.push(error.cause)).ok()
    }

    /// The cells of the columns that `bytes` holds, if it holds just those. The others are empty.
    pub fn cut(self, bytes: &[u8], held: impl Fn(Role) -> bool) -> Option<Cells> {
        let (words, []) = bytes.as_chunks::<8>() else { return None };
        let mut rest = words;
        let cells = self.columns.iter().map(|column| {
            let cell = rest.split_off(..if held(column.role) { column.words } else { 0 })?;
            Some(cell.iter().copied().map(u64::from_le_bytes).collect())
        });
        let cells = cells.collect::<Option<_>>()?;
        rest.is_empty().then_some(cells)
    }

    fn having(self, role: Role) -> impl Iterator<Item = (usize, &'a Column)> {
        self.columns.iter().enumerate().filter(move |(_, column)| column.role == role)
    }

    pub fn words(self, cells: &Cells, role: Role) -> Vec<u64> {
        self.having(role).flat_map(|(n, _)| &cells[n]).copied().collect()
    }

    pub fn names(self, role: Role) -> String {
        Vec::from_iter(self.having(role).map(|(_, column)| column.name.as_str())).join(" and ")
    }

    /// An element's key as text, which is the same under any kernel base and for no other key.
    pub fn key(self, cells: &Cells) -> String {
        let parts = self.having(Role::Key).map(|(n, column)| match offset_in(column, &cells[n]) {
            Some(offset) => format!("+{offset:#x}"),
            None => plainly(column.form, &cells[n]),
        });
        Vec::from_iter(parts).join(" ")
    }

    /// A cell as a finding shows it.
    pub fn show(self, column: &Column, cell: &[u64]) -> String {
        match offset_in(column, cell) {
            Some(offset) => self.job.show_word(self.job.context.kernel.base.wrapping_add(offset)),
            None => plainly(column.form, cell),
        }
    }

    /// A finding about an element, which its key names unless it has a label. With no key, it has
    /// no place either.
    pub fn finding(self, row: &Row, message: impl Into<String>) -> Finding {
        let finding = self.job.finding(&Item { value: Vec::new(), ..row.item.clone() }, message);
        if self.having(Role::Key).next().is_none() {
            return Finding { address: None, symbols: Vec::new(), ..finding };
        }
        Finding { label: finding.label.clone().or_else(|| Some(self.key(&row.cells))), ..finding }
    }
}

fn offset_in(column: &Column, cell: &[u64]) -> Option<u64> {
    let offset = cell[0] ^ IN_IMAGE;
    (column.form == ColumnForm::Address && offset >> 48 == 0).then_some(offset)
}

pub fn bytes_of(words: &[u64]) -> Vec<u8> {
    words.iter().flat_map(|word| word.to_le_bytes()).collect()
}

fn plainly(form: ColumnForm, cell: &[u64]) -> String {
    match form {
        ColumnForm::Number if cell[0] >> 48 == 0 => cell[0].to_string(),
        ColumnForm::Number | ColumnForm::Address => format!("{:#x}", cell[0]),
        ColumnForm::Bytes => format!("<{}>", hex::encode(bytes_of(cell))),
        ColumnForm::Text => {
            let bytes = bytes_of(cell);
            let text = bytes.split(|byte| *byte == 0).next().unwrap_or_default();
            format!("\"{}\"", text.escape_ascii())
        }
    }
}
