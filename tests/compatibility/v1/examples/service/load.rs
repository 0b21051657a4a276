//! Starts the service on loopback, and is its customers.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{Ipv4Addr, SocketAddr, TcpStream};
use std::ops::Range;
use std::thread;

use tokio::runtime::{Builder, Runtime};

const CUSTOMERS: u64 = 8;

/// Serves on two workers and a free port, for as long as the runtime lives.
pub fn serve(router: axum::Router) -> io::Result<(Runtime, SocketAddr)> {
    let runtime = Builder::new_multi_thread().worker_threads(2).thread_name("worker").enable_all().build()?;
    let listener = runtime.block_on(tokio::net::TcpListener::bind((Ipv4Addr::LOCALHOST, 0)))?;
    let address = listener.local_addr()?;
    runtime.spawn(axum::serve(listener, router).into_future());
    Ok((runtime, address))
}

/// Places each of the orders, over several connections at once.
pub fn place_orders(address: SocketAddr, orders: Range<u64>) -> io::Result<()> {
    let customer = |number| {
        let mut customer = Customer::connect(address)?;
        let share = orders.end.saturating_sub(orders.start).div_ceil(CUSTOMERS) as usize;
        orders.clone().skip(number as usize * share).take(share).try_for_each(|id| {
            customer.ask(id)?;
            customer.read_answer()
        })
    };
    thread::scope(|threads| {
        let customers: Vec<_> = (0..CUSTOMERS).map(|number| threads.spawn(move || customer(number))).collect();
        customers.into_iter().try_for_each(|customer| customer.join().expect("no customer panics"))
    })
}

/// One connection.
pub struct Customer(BufReader<TcpStream>);

impl Customer {
    pub fn connect(address: SocketAddr) -> io::Result<Customer> {
        let stream = TcpStream::connect(address)?;
        stream.set_nodelay(true)?;
        Ok(Customer(BufReader::new(stream)))
    }

    pub fn ask(&mut self, order: u64) -> io::Result<()> {
        self.0.get_mut().write_all(format!("GET /orders/{order} HTTP/1.1\r\nhost: shop\r\n\r\n").as_bytes())
    }

    fn read_answer(&mut self) -> io::Result<()> {
        let (mut line, mut length) = (String::new(), 0);
        self.0.read_line(&mut line)?;
        if !line.starts_with("HTTP/1.1 200") {
            return Err(io::Error::other(format!("the service said {line:?}")));
        }
        while !line.trim().is_empty() {
            line.clear();
            self.0.read_line(&mut line)?;
            if let Some(number) = line.strip_prefix("content-length:") {
                length = number.trim().parse().map_err(io::Error::other)?;
            }
        }
        self.0.read_exact(&mut vec![0; length])
    }
}
