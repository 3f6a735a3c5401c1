//! The pages of records that the console shows, read through the library.

use std::collections::BTreeMap;

use penstock::admin::Position;
use penstock::admin::records::{self, Page, Query};
use penstock::client::{Client, Settings, Tcp};
use penstock::config::ClientConfig;

use super::Cli;
use crate::rig::{Broker, PATIENCE};

fn read(cli: &Cli, query: &Query) -> Page {
    let tcp = Tcp::new(ClientConfig::servers(&cli.servers).unwrap(), &ClientConfig::load(None, []).unwrap()).unwrap();
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
    runtime.block_on(records::read(&Client::new(tcp, Settings::default()), query)).unwrap()
}

fn numbers(page: &Page) -> Vec<usize> {
    page.records.iter().map(|record| record.value.as_ref().unwrap().parse().unwrap()).collect()
}

#[test]
fn pages_hold_each_record_once_and_keep_their_limits() {
    let broker = Broker::running();
    let cli = Cli::at(broker.port.address);
    cli.ok("topic create t --partitions 3");
    for numbers in [0..40, 40..95, 95..100] {
        cli.feed("produce t -K : -z lz4", numbers.map(|it| format!("{}:{it}\n", it % 20)).collect::<String>());
    }
    let first = Query { max_records: 30, time_limit: PATIENCE, ..Query::new("t") };
    for query in [first.clone(), Query { scan_max_bytes: 1, ..first.clone() }] {
        let (mut seen, mut resume) = (Vec::new(), BTreeMap::new());
        while seen.is_empty() || !resume.is_empty() {
            let page = read(&cli, &Query { resume, ..query.clone() });
            assert!((1..=30).contains(&page.records.len()) && page.is_cut_short == (query.scan_max_bytes == 1));
            seen.extend(numbers(&page));
            resume = page.resume;
        }
        seen.sort();
        assert!(seen.into_iter().eq(0..100));
    }
    assert_eq!(numbers(&read(&cli, &Query { key: Some("7".into()), ..first.clone() })), [7, 27, 47, 67, 87]);
    let mut newest = numbers(&read(&cli, &Query { from: Position::BeforeEnd(5), max_records: 5, ..first.clone() }));
    newest.sort();
    assert_eq!(newest, [95, 96, 97, 98, 99]);
    let cut = read(&cli, &Query { key: Some("19".into()), field_max_bytes: 1, ..first });
    assert_eq!((numbers(&cut), cut.records[0].is_cut, cut.records[0].value_bytes), (vec![1, 3, 5, 7, 9], true, 2));
}
