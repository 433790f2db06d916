//! Reads PostgreSQL's SQL far enough to say what each statement can do. What is not known to be
//! harmless is destructive, and what cannot be read is refused.

pub mod wire;

use regatta_proto::Impact;
use sqlparser::ast::{self, BinaryOperator, Expr, Query, SetExpr};
use sqlparser::dialect::PostgreSqlDialect;
use sqlparser::parser::Parser;
use sqlparser::tokenizer::{Location, Token, TokenWithSpan, Tokenizer};

/// The most that one call may have.
pub const MAX_BYTES: usize = 256 << 10;
const MAX_STATEMENTS: usize = 20;
const MAX_DEPTH: usize = 40;
/// A chain of operators nests without brackets, and its tree is dropped by recursion.
const MAX_TOKENS: usize = 20_000;
const STACK_BYTES: usize = 256 << 20;

/// These end a transaction or change its rules, and so would undo the guard.
const REFUSED: [&str; 17] = [
    "abort",
    "begin",
    "commit",
    "copy",
    "deallocate",
    "discard",
    "end",
    "execute",
    "listen",
    "load",
    "prepare",
    "release",
    "reset",
    "rollback",
    "savepoint",
    "set",
    "start",
];
/// These run code that cannot be read from here.
const OPAQUE: [&str; 2] = ["call", "do"];
/// The starts of the names of functions that a read-only transaction does not stop.
const POWERFUL: [&str; 25] = [
    "cursor_to_xml",
    "dblink",
    "lo_export",
    "lo_import",
    "lo_unlink",
    "pg_backup_",
    "pg_cancel_",
    "pg_copy_",
    "pg_create_",
    "pg_drop_",
    "pg_file_",
    "pg_logical_",
    "pg_ls_",
    "pg_promote",
    "pg_read_",
    "pg_reload_",
    "pg_replication_origin_",
    "pg_replication_slot_",
    "pg_stat_reset",
    "pg_switch_",
    "pg_terminate_",
    "pg_wal_replay_",
    "query_to_xml",
    "set_config",
    "ts_stat",
];

/// One statement.
#[derive(Debug, PartialEq, Eq)]
pub struct Statement {
    /// As it was written, without its semicolon.
    pub text: String,
    /// The most that it can do.
    pub impact: Impact,
}

/// The statements of a text, or why it is refused.
pub fn read(sql: &str) -> Result<Vec<Statement>, String> {
    if sql.len() > MAX_BYTES || sql.contains('\0') {
        return Err(format!("it is not text of at most {} KiB", MAX_BYTES >> 10));
    }
    std::thread::scope(|scope| {
        let reader = std::thread::Builder::new()
            .stack_size(STACK_BYTES)
            .spawn_scoped(scope, || statements(sql));
        reader
            .map_err(|error| error.to_string())?
            .join()
            .unwrap_or(Err("it cannot be parsed".to_owned()))
    })
}

fn statements(sql: &str) -> Result<Vec<Statement>, String> {
    let unparsed = |error: &dyn std::fmt::Display| format!("it cannot be parsed: {error}");
    let mut tokens = Tokenizer::new(&PostgreSqlDialect {}, sql)
        .tokenize_with_location()
        .map_err(|error| unparsed(&error))?;
    tokens.retain(|token| !matches!(token.token, Token::Whitespace(_)));
    let parts: Vec<&[TokenWithSpan]> = tokens
        .split(|token| token.token == Token::SemiColon)
        .filter(|part| !part.is_empty())
        .collect();
    if !(1..=MAX_STATEMENTS).contains(&parts.len()) || tokens.len() > MAX_TOKENS {
        return Err(format!(
            "a call has 1 to {MAX_STATEMENTS} statements, with at most {MAX_TOKENS} words and signs"
        ));
    }
    let statement = |tokens: &[TokenWithSpan]| {
        let words: Vec<String> = tokens.iter().filter_map(word).collect();
        let first = words.first().map_or("", String::as_str);
        let impact = if REFUSED.contains(&first) {
            return Err(format!(
                "{} is not allowed, since the guard keeps the transaction and its settings",
                first.to_uppercase()
            ));
        } else if OPAQUE.contains(&first) {
            Impact::Destructive
        } else {
            let mut parser = Parser::new(&PostgreSqlDialect {})
                .with_recursion_limit(MAX_DEPTH)
                .with_tokens_with_locations(tokens.to_vec());
            let parsed = parser.parse_statement().map_err(|error| unparsed(&error))?;
            parser.expect_token(&Token::EOF).map_err(|error| unparsed(&error))?;
            let is_powerful =
                words.iter().any(|word| POWERFUL.iter().any(|start| word.starts_with(start)));
            // A name in the form U&"…" can spell any of those in escapes.
            let is_disguised = tokens.windows(2).any(|pair| {
                word(&pair[0]).as_deref() == Some("u") && pair[1].token == Token::Ampersand
            });
            if is_powerful || is_disguised { Impact::Destructive } else { impact_of(&parsed) }
        };
        let (start, end) =
            (offset(sql, tokens[0].span.start), offset(sql, tokens[tokens.len() - 1].span.end));
        Ok(Statement { text: sql[start..end].to_owned(), impact })
    };
    parts.into_iter().map(statement).collect()
}

fn word(token: &TokenWithSpan) -> Option<String> {
    if let Token::Word(word) = &token.token { Some(word.value.to_lowercase()) } else { None }
}

/// Lines and columns count from 1, the latter in characters.
fn offset(sql: &str, Location { line, column }: Location) -> usize {
    let start: usize = sql.split_inclusive('\n').take(line as usize - 1).map(str::len).sum();
    sql[start..].char_indices().nth(column as usize - 1).map_or(sql.len(), |(at, _)| start + at)
}

fn impact_of(statement: &ast::Statement) -> Impact {
    use ast::Statement::*;
    let by_condition = |condition: &Option<Expr>| match condition {
        Some(condition) if selects(condition) => Impact::Write,
        _ => Impact::Destructive,
    };
    match statement {
        Query(query) => impact_of_query(query),
        ShowVariable { .. } => Impact::Read,
        Explain { statement, analyze, options, .. } => {
            let is_analyze =
                |option: &ast::UtilityOption| option.name.value.to_lowercase().starts_with("analy");
            if *analyze || options.iter().flatten().any(is_analyze) {
                impact_of(statement)
            } else {
                Impact::Read
            }
        }
        Insert(insert) => insert
            .source
            .iter()
            .map(|query| impact_of_query(query))
            .fold(Impact::Write, Impact::max),
        Update(update) => by_condition(&update.selection),
        Delete(delete) => by_condition(&delete.selection),
        CreateTable(table) => {
            table.query.iter().map(|query| impact_of_query(query)).fold(Impact::Write, Impact::max)
        }
        CreateView(view) if !view.or_replace => Impact::Write,
        CreateIndex(_)
        | CreateSchema { .. }
        | CreateSequence { .. }
        | CreateType { .. }
        | Comment { .. }
        | Analyze(_) => Impact::Write,
        AlterTable(alter) if alter.operations.iter().all(only_adds) => Impact::Write,
        _ => Impact::Destructive,
    }
}

fn only_adds(operation: &ast::AlterTableOperation) -> bool {
    matches!(
        operation,
        ast::AlterTableOperation::AddColumn { .. } | ast::AlterTableOperation::AddConstraint { .. }
    )
}

/// PostgreSQL takes a write in a `WITH` only at the top, so subqueries need no look.
fn impact_of_query(query: &Query) -> Impact {
    let named = query
        .with
        .iter()
        .flat_map(|with| &with.cte_tables)
        .map(|table| impact_of_query(&table.query));
    let locks = if query.locks.is_empty() { Impact::Read } else { Impact::Write };
    named.fold(impact_of_body(&query.body).max(locks), Impact::max)
}

fn impact_of_body(body: &SetExpr) -> Impact {
    match body {
        SetExpr::Select(select) if select.into.is_some() => Impact::Write,
        SetExpr::Select(_) | SetExpr::Values(_) | SetExpr::Table(_) => Impact::Read,
        SetExpr::Query(query) => impact_of_query(query),
        SetExpr::SetOperation { left, right, .. } => {
            impact_of_body(left).max(impact_of_body(right))
        }
        SetExpr::Insert(it) | SetExpr::Update(it) | SetExpr::Delete(it) | SetExpr::Merge(it) => {
            impact_of(it)
        }
    }
}

/// Whether a condition depends on the row, as `1 = 1` and `id = id` do not.
fn selects(condition: &Expr) -> bool {
    match condition {
        Expr::Value(_) => false,
        Expr::Nested(inner)
        | Expr::IsTrue(inner)
        | Expr::IsFalse(inner)
        | Expr::IsNotTrue(inner)
        | Expr::IsNotFalse(inner)
        | Expr::IsNull(inner)
        | Expr::IsNotNull(inner)
        | Expr::Cast { expr: inner, .. }
        | Expr::UnaryOp { expr: inner, .. } => selects(inner),
        Expr::BinaryOp { left, op: BinaryOperator::Or, right } => selects(left) && selects(right),
        Expr::BinaryOp { left, right, .. } => left != right && (selects(left) || selects(right)),
        Expr::InList { expr, list, .. } => selects(expr) || list.iter().any(selects),
        Expr::Between { expr, low, high, .. } => selects(expr) || selects(low) || selects(high),
        _ => true,
    }
}

#[cfg(test)]
mod tests {
    use Impact::*;

    use super::*;

    #[test]
    fn each_statement_has_the_most_that_it_can_do() {
        for (sql, impact) in [
            ("select 'drop table t; --' as \"delete\" /* ; update */", Read),
            ("explain delete from t", Read),
            ("show timezone", Read),
            ("insert into t values (1)", Write),
            ("update t set a = 1 where id = 2", Write),
            ("delete from t where id in (1) and a is not null", Write),
            ("delete from t where 1 in (1) and 1 is not null and 1 between 0 and 2", Destructive),
            ("with gone as (delete from t where id = 1 returning *) select * from gone", Write),
            ("explain analyze insert into t values (1)", Write),
            ("select * into copy_of_t from t", Write),
            ("select * from t for update", Write),
            ("alter table t add column b int", Write),
            ("alter table t drop column a", Destructive),
            ("DELETE FROM t", Destructive),
            ("delete from t where -1 < 0", Destructive),
            ("update t set a = (select 1 where true)", Destructive),
            ("delete from t where id = 1 or (1 = 1)", Destructive),
            (
                "with a as (select 1) insert into t with b as (delete from u returning 1) select * from b",
                Destructive,
            ),
            ("explain (format json, analyze true) update t set a = 1", Destructive),
            ("do $x$ begin delete from t; end $x$", Destructive),
            ("drop table t", Destructive),
            ("truncate t", Destructive),
            ("select pg_catalog.\"pg_terminate_backend\"(1)", Destructive),
        ] {
            assert_eq!(
                read(sql).unwrap().iter().map(|statement| statement.impact).collect::<Vec<_>>(),
                [impact],
                "{sql}"
            );
        }
    }

    #[test]
    fn several_are_read_apart() {
        let found = read("select 'é;';\n ; -- note\r\n  drop table \"t\";").unwrap();
        assert_eq!(
            found.iter().map(|statement| (&*statement.text, statement.impact)).collect::<Vec<_>>(),
            [("select 'é;'", Read), ("drop table \"t\"", Destructive)]
        );
    }

    #[test]
    fn what_cannot_be_read_or_would_undo_the_guard_is_refused() {
        let (deep, long) = (
            format!("select {}1{}", "(".repeat(99), ")".repeat(99)),
            format!("select 1{}", "+1".repeat(99_999)),
        );
        for sql in [
            "",
            "selec 1",
            "select 'a",
            "select 1 drop table t",
            "select 1; commit",
            "SET transaction read write",
            "copy t to program 'x'",
            &deep,
            &long,
        ] {
            assert!(read(sql).is_err(), "{sql:.40}");
        }
        assert!(read(&format!("delete from t where a{}", " or a".repeat(9000))).is_ok());
    }
}
