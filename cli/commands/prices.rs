use regatta_money::Tariff;
use regatta_proto::{GetPricesRequest, Price, PriceTable, exact_dollars};

use crate::context::Context;
use crate::ui::{Table, text};
use regatta_client::error::{Exit, Result};

/// Show what models cost
#[derive(clap::Args)]
pub struct Args {}

pub async fn run(context: &mut Context, _: Args) -> Result<Exit> {
    let prices =
        context.connect().await?.scheduler().get_prices(GetPricesRequest {}).await?.into_inner();
    let headings = [
        "model",
        "input",
        "output",
        "cache read",
        "cache write",
        "reserve",
        "in tokens",
        "also called",
    ];
    let rows = prices.models.iter().map(|(model, price)| row(&prices, model, price));
    let report = format!(
        "Prices {}, in US dollars for a million tokens. A reserve is the model's costliest single call, by which an agent may overrun --attempt-budget.\n\n{}",
        text::safe(&prices.version),
        Table::with_headings(&headings, rows).render("")
    );
    context.printer.result(&prices, &report);
    Ok(Exit::Success)
}

fn row(prices: &PriceTable, model: &str, price: &Price) -> Vec<String> {
    let rates = price.rates.map(|rates| {
        [rates.input, rates.output, rates.cache_read, rates.cache_write].map(exact_dollars)
    });
    let reserve = Tariff::of(prices, model).reserve();
    let aliases: Vec<&str> = prices
        .aliases
        .iter()
        .filter(|(_, target)| *target == model)
        .map(|(alias, _)| alias.as_str())
        .collect();
    let rest = [
        reserve.micro_usd.map_or("no price".to_owned(), exact_dollars),
        reserve.tokens.map(text::thousands).unwrap_or_default(),
        text::safe(&aliases.join(", ")),
    ];
    [text::safe(model)].into_iter().chain(rates.unwrap_or_default()).chain(rest).collect()
}
