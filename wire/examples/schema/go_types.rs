//! The type information that a 64-bit Go program keeps for reflection.
//!
//! The offsets are those of the structs in Go's `internal/abi` package.

use anyhow::{Context, Result, bail};
use elf::ElfBytes;
use elf::abi::{PT_LOAD, SHT_RELA};
use elf::endian::LittleEndian;
use prost::encoding::decode_varint;

const KIND: usize = 23;
const TYPE_NAME: usize = 40;
const ELEMENT: usize = 48;
const MAP_VALUE: usize = 56;
const FIELDS: usize = 56;
const FIELD_COUNT: usize = 64;
const FIELD_SIZE: usize = 24;
const STRUCT_PACKAGE: usize = 80;
const FLAGS: usize = 20;
const IS_NAMED: u8 = 4;
const HAS_TAG: u8 = 2;

/// A program as it lies in memory.
pub struct Program {
    memory: Vec<u8>,
    /// What the offsets of names and types count from.
    base: usize,
    /// The types that have no name of their own, among them the pointer to each struct.
    pub unnamed_types: Vec<Type>,
}

/// A type's address.
#[derive(Clone, Copy)]
pub struct Type(usize);

pub enum Kind {
    Bool,
    Byte,
    Int32,
    Int64,
    String,
    Pointer(Type),
    Slice(Type),
    Map(Type),
    Struct,
    Other,
}

pub struct StructField<'a> {
    pub name: &'a str,
    pub r#type: Type,
    tags: &'a str,
}

impl Program {
    pub fn load(file: &[u8]) -> Result<Self> {
        let elf = ElfBytes::<LittleEndian>::minimal_parse(file)?;
        let mut memory = Vec::new();
        let segments = elf.segments().context("it has no segments")?;
        for segment in segments.iter().filter(|segment| segment.p_type == PT_LOAD) {
            place(&mut memory, segment.p_vaddr, elf.segment_data(&segment)?);
        }
        let sections = elf.section_headers().context("it has no sections")?;
        for section in sections
            .iter()
            .filter(|section| section.sh_type == SHT_RELA)
        {
            for pointer in elf.section_data_as_relas(&section)? {
                place(
                    &mut memory,
                    pointer.r_offset,
                    &pointer.r_addend.to_le_bytes(),
                );
            }
        }
        let section = |name| elf.section_header_by_name(name).ok().flatten();
        let (types, links) = section(".data.rel.ro")
            .zip(section(".data.rel.ro.typelink"))
            .or_else(|| section(".rodata").zip(section(".typelink")))
            .context("it has no table of Go types")?;
        let base = types.sh_addr as usize;
        let offsets = elf.section_data(&links)?.0.as_chunks().0.iter();
        let unnamed_types = offsets
            .map(|offset| Type(base + u32::from_le_bytes(*offset) as usize))
            .collect();
        Ok(Self {
            memory,
            base,
            unnamed_types,
        })
    }

    pub fn kind(&self, Type(at): Type) -> Result<Kind> {
        let [kind] = self.bytes(at + KIND)?;
        Ok(match kind & 31 {
            1 => Kind::Bool,
            5 => Kind::Int32,
            6 => Kind::Int64,
            8 => Kind::Byte,
            21 => Kind::Map(Type(self.word(at + MAP_VALUE)?)),
            22 => Kind::Pointer(Type(self.word(at + ELEMENT)?)),
            23 => Kind::Slice(Type(self.word(at + ELEMENT)?)),
            24 => Kind::String,
            25 => Kind::Struct,
            _ => Kind::Other,
        })
    }

    /// The package's path and the name, if this is a struct that has them.
    pub fn struct_name(&self, r#type: Type) -> Result<Option<(&str, &str)>> {
        let [flags] = self.bytes(r#type.0 + FLAGS)?;
        if flags & IS_NAMED == 0 || !matches!(self.kind(r#type)?, Kind::Struct) {
            return Ok(None);
        }
        let name_at = |offset| {
            let offset = u32::from_le_bytes(self.bytes(r#type.0 + offset)?);
            anyhow::Ok(self.name(self.base + offset as usize)?.0)
        };
        let name = name_at(TYPE_NAME)?.split_once('.').map(|(_, name)| name);
        Ok(Some(name_at(STRUCT_PACKAGE)?).zip(name))
    }

    pub fn fields(&self, Type(at): Type) -> Result<Vec<StructField<'_>>> {
        let first = self.word(at + FIELDS)?;
        (0..self.word(at + FIELD_COUNT)?)
            .map(|index| {
                let field = first + index * FIELD_SIZE;
                let (name, tags) = self.name(self.word(field)?)?;
                Ok(StructField {
                    name,
                    r#type: Type(self.word(field + 8)?),
                    tags,
                })
            })
            .collect()
    }

    /// A name, and the tags that may follow it.
    fn name(&self, at: usize) -> Result<(&str, &str)> {
        let Some([flags, rest @ ..]) = self.memory.get(at..) else {
            bail!("there is no name at {at:#x}");
        };
        let mut rest = rest;
        let mut text = || {
            let length = decode_varint(&mut rest)? as usize;
            anyhow::Ok(str::from_utf8(
                rest.split_off(..length).context("a name is cut short")?,
            )?)
        };
        Ok((text()?, if flags & HAS_TAG == 0 { "" } else { text()? }))
    }

    fn word(&self, at: usize) -> Result<usize> {
        Ok(u64::from_le_bytes(self.bytes(at)?) as usize)
    }

    fn bytes<const N: usize>(&self, at: usize) -> Result<[u8; N]> {
        let bytes = self.memory.get(at..).and_then(<[u8]>::first_chunk);
        bytes
            .copied()
            .with_context(|| format!("there is nothing at {at:#x}"))
    }
}

impl StructField<'_> {
    /// The parts of one tag, such as `json:"name,omitempty"`.
    pub fn tag(&self, key: &str) -> Option<Vec<&str>> {
        let (_, rest) = self.tags.split_once(&format!("{key}:\""))?;
        Some(rest.split_once('"')?.0.split(',').collect())
    }
}

fn place(memory: &mut Vec<u8>, address: u64, bytes: &[u8]) {
    let range = address as usize..address as usize + bytes.len();
    memory.resize(memory.len().max(range.end), 0);
    memory[range].copy_from_slice(bytes);
}
