//! The struct of ten fields that both benchmarks push.

use serde::{Deserialize, Serialize};

#[derive(PartialEq, Serialize, Deserialize)]
pub struct Order {
    pub id: u64,
    customer: u32,
    email: String,
    cents: i64,
    currency: Currency,
    rate: f64,
    express: bool,
    note: Option<String>,
    items: Vec<u32>,
    pub address: String,
}

#[derive(PartialEq, Serialize, Deserialize)]
pub enum Currency {
    Euro,
    Yen,
}

pub fn order() -> Order {
    Order {
        id: 123_456_789_012_345_678,
        customer: 40_001,
        email: "someone@example.com".to_owned(),
        cents: 12_950,
        currency: Currency::Yen,
        rate: 0.0062,
        express: true,
        note: Some("leave it at the door".to_owned()),
        items: vec![17, 4001, 230],
        address: "1 Long Street, 12345 Some Town".to_owned(),
    }
}
