//! The transformer encoder that BERT, DistilBERT, RoBERTa and XLM-RoBERTa share.
//!
//! A batch is one matrix with a row for each token of each sequence, and no padding. Only attention
//! looks beyond a row, and it stays within the row's own sequence.

use candle_core::{Device, Result, Tensor, bail};

use super::math::{add, gelu, softmax, standardize};

pub(super) struct Encoder {
    /// How many numbers stand for a token.
    pub(super) width: usize,
    pub(super) head_count: usize,
    /// A row for each token of the vocabulary.
    pub(super) words: Vec<f32>,
    /// A row for each place in a sequence.
    pub(super) positions: Vec<f32>,
    pub(super) embedding_norm: Norm,
    pub(super) layers: Vec<Layer>,
    pub(super) classifier: Linear,
}

pub(super) struct Layer {
    pub(super) query_key_value: Linear,
    pub(super) attention_output: Linear,
    pub(super) attention_norm: Norm,
    pub(super) expansion: Linear,
    pub(super) contraction: Linear,
    pub(super) output_norm: Norm,
}

pub(super) struct Linear {
    /// A row for each input, and a column for each output.
    pub(super) weight: Tensor,
    pub(super) bias: Vec<f32>,
}

pub(super) struct Norm {
    pub(super) scale: Vec<f32>,
    pub(super) bias: Vec<f32>,
    pub(super) epsilon: f32,
}

impl Encoder {
    /// Returns the logits of each sequence, with a row for each token. Sequences of equal length
    /// are cheapest when they are next to each other.
    pub(super) fn logits(&self, sequences: &[Vec<u32>]) -> Result<Vec<Vec<f32>>> {
        let mut states = self.embed(sequences)?;
        for layer in &self.layers {
            let projections = layer.query_key_value.apply(&states)?;
            let attended = self.attend(&projections, sequences)?;
            add(&mut states, &layer.attention_output.apply(&attended)?);
            layer.attention_norm.apply(&mut states);

            let mut expanded = layer.expansion.apply(&states)?;
            gelu(&mut expanded);
            add(&mut states, &layer.contraction.apply(&expanded)?);
            layer.output_norm.apply(&mut states);
        }
        // The order of the sums in a product with so few columns depends on its number of rows.
        // Taking the sequences one by one keeps even the last bit independent of the batch.
        let mut rest = &states[..];
        let mut logits = Vec::new();
        for sequence in sequences {
            let rows;
            (rows, rest) = rest.split_at(sequence.len() * self.width);
            logits.push(self.classifier.apply(rows)?);
        }
        Ok(logits)
    }

    fn embed(&self, sequences: &[Vec<u32>]) -> Result<Vec<f32>> {
        let mut states = Vec::new();
        for sequence in sequences {
            let start = states.len();
            for &id in sequence {
                let Some(word) = self.words.chunks_exact(self.width).nth(id as usize) else {
                    bail!("the tokenizer has a token that the weights lack");
                };
                states.extend_from_slice(word);
            }
            add(&mut states[start..], &self.positions);
        }
        self.embedding_norm.apply(&mut states);
        Ok(states)
    }

    /// Each row of `projections` holds a token's query, key and value.
    fn attend(&self, mut projections: &[f32], sequences: &[Vec<u32>]) -> Result<Vec<f32>> {
        let mut attended = Vec::with_capacity(projections.len() / 3);
        for group in sequences.chunk_by(|left, right| left.len() == right.len()) {
            let length = group[0].len();
            let rows;
            (rows, projections) = projections.split_at(group.len() * length * 3 * self.width);
            let heads = self.attend_group(rows, length)?;
            self.merge_heads(&heads, length, &mut attended);
        }
        Ok(attended)
    }

    /// Attends within sequences of one length. Returns a matrix for each head of each sequence.
    fn attend_group(&self, projections: &[f32], length: usize) -> Result<Vec<f32>> {
        let queries = self.split_heads(projections, length, 0)?;
        let keys = self.split_heads(projections, length, self.width)?;
        let values = self.split_heads(projections, length, 2 * self.width)?;

        let scores = queries.matmul(&keys.t()?)?;
        let mut weights = numbers(&scores)?;
        let scale = (self.head_width() as f32).sqrt().recip();
        for row in weights.chunks_exact_mut(length) {
            for weight in row.iter_mut() {
                *weight *= scale;
            }
            softmax(row);
        }
        let weights = Tensor::from_vec(weights, scores.shape(), &Device::Cpu)?;
        numbers(&weights.matmul(&values)?)
    }

    /// Copies `width` columns, from `first_column` on, into a matrix for each head of each sequence.
    fn split_heads(
        &self,
        projections: &[f32],
        length: usize,
        first_column: usize,
    ) -> Result<Tensor> {
        let head_width = self.head_width();
        let row_width = 3 * self.width;
        let mut heads = Vec::with_capacity(projections.len() / 3);
        for sequence in projections.chunks_exact(length * row_width) {
            for head in 0..self.head_count {
                for row in sequence.chunks_exact(row_width) {
                    heads.extend_from_slice(&row[first_column + head * head_width..][..head_width]);
                }
            }
        }
        Tensor::from_vec(heads, ((), length, head_width), &Device::Cpu)
    }

    /// Appends a row for each token, with its heads side by side.
    fn merge_heads(&self, heads: &[f32], length: usize, rows: &mut Vec<f32>) {
        let head_width = self.head_width();
        for sequence in heads.chunks_exact(length * self.width) {
            for token in 0..length {
                for head in sequence.chunks_exact(length * head_width) {
                    rows.extend_from_slice(&head[token * head_width..][..head_width]);
                }
            }
        }
    }

    fn head_width(&self) -> usize {
        self.width / self.head_count
    }
}

impl Linear {
    fn apply(&self, rows: &[f32]) -> Result<Vec<f32>> {
        let inputs = Tensor::from_slice(rows, ((), self.weight.dim(0)?), &Device::Cpu)?;
        let mut outputs = numbers(&inputs.matmul(&self.weight)?)?;
        for row in outputs.chunks_exact_mut(self.bias.len()) {
            add(row, &self.bias);
        }
        Ok(outputs)
    }
}

impl Norm {
    fn apply(&self, rows: &mut [f32]) {
        for row in rows.chunks_exact_mut(self.scale.len()) {
            standardize(row, self.epsilon);
            for ((value, scale), bias) in row.iter_mut().zip(&self.scale).zip(&self.bias) {
                *value = *value * scale + bias;
            }
        }
    }
}

fn numbers(tensor: &Tensor) -> Result<Vec<f32>> {
    tensor.flatten_all()?.to_vec1()
}
