//! Averages messages along the edges of a graph for a few layers, and takes the gradient. The edges are grouped once in
//! each direction. Both results are checked against arithmetic that is done here.

use std::time::Instant;

use anyhow::{Result, ensure};
use clap::{Parser, value_parser};
use longstride::{Backend, Combine, DType, Device, DeviceOptions, Groups, Tensor};

/// Passes messages over a random graph and back, times that, and checks the results.
#[derive(Parser)]
struct Arguments {
    /// Nodes of the graph
    #[arg(long, default_value_t = 100_000, value_parser = value_parser!(u32).range(1..=1 << 24))]
    nodes: u32,
    /// Its directed edges
    #[arg(long, default_value_t = 1_000_000, value_parser = value_parser!(u64).range(..=1 << 28))]
    edges: u64,
    /// Features of each node
    #[arg(long, default_value_t = 32, value_parser = value_parser!(u64).range(1..=1 << 10))]
    width: u64,
    /// Rounds of messages
    #[arg(long, default_value_t = 3, value_parser = value_parser!(u64).range(1..=64))]
    layers: u64,
    /// wgpu, vulkan, metal, dx12, cuda or cpu [default: the best there is]
    #[arg(long)]
    backend: Option<Backend>,
}

struct Graph {
    senders: Tensor,
    receivers: Tensor,
    by_sender: Groups,
    by_receiver: Groups,
    /// A column with the number of edges that end in each node.
    degrees: Tensor,
}

impl Graph {
    fn new(senders: Tensor, receivers: Tensor, nodes: u64) -> longstride::Result<Self> {
        let (by_sender, by_receiver) = (Groups::of(&senders, nodes)?, Groups::of(&receivers, nodes)?);
        let offsets = by_receiver.offsets();
        let (starts, ends) = (offsets.slice(0, ..nodes, 1)?, offsets.slice(0, 1.., 1)?);
        let degrees = Tensor::map([&starts, &ends], |[start, end]| (end - start).cast(DType::F32))?;
        Ok(Self { senders, receivers, by_sender, by_receiver, degrees: degrees.reshape(&[nodes, 1])? })
    }

    /// Each node takes the mean of the features of those that send to it.
    fn forward(&self, features: &Tensor) -> longstride::Result<Tensor> {
        let messages = features.index_select(0, &self.senders)?;
        self.by_receiver.reduce(&messages, 0, Combine::Mean)
    }

    /// Each node's gradient is shared among its edges, and summed where those came from.
    fn backward(&self, grad: &Tensor) -> longstride::Result<Tensor> {
        let shares = Tensor::map([grad, &self.degrees], |[grad, degree]| grad / degree.max(1.0))?;
        let messages = shares.index_select(0, &self.receivers)?;
        self.by_sender.reduce(&messages, 0, Combine::Sum)
    }

    /// The output of the last layer, and the gradient in `features` of half the sum of its squares.
    fn run(&self, features: &Tensor, layers: u64) -> longstride::Result<[Tensor; 2]> {
        let output = (0..layers).try_fold(features.clone(), |features, _| self.forward(&features))?;
        let gradient = (0..layers).try_fold(output.clone(), |grad, _| self.backward(&grad))?;
        Ok([output, gradient])
    }
}

fn main() -> Result<()> {
    let Arguments { nodes, edges, width, layers, backend } = Arguments::parse();
    let device = Device::open(&DeviceOptions { backend, ..Default::default() })?;
    println!("device   {}", device.info());

    // As in a social network, a few nodes receive much of everything.
    let node = |fraction: f64| (fraction * f64::from(nodes)) as u32;
    let senders = Vec::from_iter((0..edges).map(|edge| node(fraction(2 * edge))));
    let receivers = Vec::from_iter((0..edges).map(|edge| node(fraction(2 * edge + 1).powi(4))));
    let upload = |list: &[u32]| Tensor::from_slice(&device, &[edges], list);
    let graph = Graph::new(upload(&senders)?, upload(&receivers)?, nodes.into())?;
    let busiest = graph.degrees.amax(..)?.to_vec::<f32>()?[0];
    println!("graph    {nodes} nodes and {edges} edges, of which {busiest} end in one node");

    let values = Vec::from_iter((0..u64::from(nodes) * width).map(|at| fraction(!at) as f32));
    let features = Tensor::from_slice(&device, &[nodes.into(), width], &values)?;
    let results = graph.run(&features, layers)?;

    // No feature depends on another, so the last one stands for all.
    let last = Vec::from_iter(values.chunks(width as usize).map(|row| f64::from(row[row.len() - 1])));
    let expected = run_on_host(&senders, &receivers, last, layers);
    for ((name, result), expected) in ["output", "gradient"].into_iter().zip(results).zip(expected) {
        println!("{name:8} f32 {:?}, with the mean {:.3}", result.shape(), result.mean(..)?.to_vec::<f32>()?[0]);
        let column = result.slice(1, width - 1.., 1)?.to_vec::<f32>()?;
        for (node, (actual, expected)) in column.into_iter().zip(expected).enumerate() {
            let is_right = (f64::from(actual) - expected).abs() <= 1e-4 * expected + 1e-30;
            ensure!(is_right, "the {name} of node {node} is {actual}, but must be {expected}");
        }
    }
    println!("checked  a feature of every node, and its gradient, are right");

    let start = Instant::now();
    _ = graph.run(&features, layers)?;
    device.wait()?;
    println!("time     {:.3} ms for {layers} layers and their gradient", start.elapsed().as_secs_f64() * 1e3);
    Ok(())
}

/// [`Graph::run`] for one feature.
fn run_on_host(senders: &[u32], receivers: &[u32], feature: Vec<f64>, layers: u64) -> [Vec<f64>; 2] {
    let mut degrees = vec![0.0; feature.len()];
    receivers.iter().for_each(|&node| degrees[node as usize] += 1.0);
    let pass = |values: Vec<f64>, from: &[u32], to: &[u32]| {
        let mut sums = vec![0.0; values.len()];
        for (edge, &receiver) in receivers.iter().enumerate() {
            sums[to[edge] as usize] += values[from[edge] as usize] / degrees[receiver as usize];
        }
        sums
    };
    let output = (0..layers).fold(feature, |values, _| pass(values, senders, receivers));
    let gradient = (0..layers).fold(output.clone(), |grad, _| pass(grad, receivers, senders));
    [output, gradient]
}

/// A number in `0..1` that depends on all bits of `counter`.
fn fraction(counter: u64) -> f64 {
    let mixed = counter.wrapping_mul(0x9e37_79b9_7f4a_7c15);
    ((mixed ^ mixed >> 32).wrapping_mul(0xd6e8_feb8_6659_fd93) >> 11) as f64 / (1u64 << 53) as f64
}
