//! As much JSON as the types file has, so that programs that record need not build a JSON library.

const MAX_DEPTH: u8 = 16;

#[derive(Debug)]
pub(super) enum Json {
    /// A whole number that is not negative.
    Number(u64),
    String(String),
    Array(Vec<Json>),
    Object(Vec<(String, Json)>),
    /// Any other number, a truth value or null.
    Other,
}

impl Json {
    /// The value that is all of `text`, or the offset at which it is not JSON.
    pub(super) fn parse(text: &str) -> Result<Json, usize> {
        let mut parser = Parser(text);
        let value = parser.value(0);
        value.filter(|_| parser.0.trim_start().is_empty()).ok_or(text.len() - parser.0.len())
    }

    pub(super) fn number(&self, key: &str) -> Option<u64> {
        if let Json::Number(number) = self.get(key)? { Some(*number) } else { None }
    }

    pub(super) fn string(&self, key: &str) -> Option<&str> {
        if let Json::String(string) = self.get(key)? { Some(string) } else { None }
    }

    pub(super) fn items(&self, key: &str) -> &[Json] {
        if let Some(Json::Array(items)) = self.get(key) { items } else { &[] }
    }

    fn get(&self, key: &str) -> Option<&Json> {
        let Json::Object(members) = self else { return None };
        members.iter().find(|(name, _)| name == key).map(|(_, value)| value)
    }
}

/// The text that has not been read.
struct Parser<'a>(&'a str);

impl Parser<'_> {
    fn value(&mut self, depth: u8) -> Option<Json> {
        let inner = Some(depth + 1).filter(|&inner| inner <= MAX_DEPTH)?;
        if self.take('[').is_some() {
            self.list(']', |parser| parser.value(inner)).map(Json::Array)
        } else if self.take('{').is_some() {
            let member =
                |parser: &mut Self| Some((parser.string()?, parser.take(':').and_then(|()| parser.value(inner))?));
            self.list('}', member).map(Json::Object)
        } else if self.0.starts_with('"') {
            self.string().map(Json::String)
        } else {
            let end = self.0.find(|c: char| !c.is_ascii_alphanumeric() && !matches!(c, '-' | '+' | '.'));
            let (word, rest) = self.0.split_at(end.unwrap_or(self.0.len()));
            let known = matches!(word, "true" | "false" | "null") || word.parse::<f64>().is_ok();
            self.0 = known.then_some(rest)?;
            Some(word.parse().map_or(Json::Other, Json::Number))
        }
    }

    fn take(&mut self, expected: char) -> Option<()> {
        self.0 = self.0.trim_start();
        self.0 = self.0.strip_prefix(expected)?;
        Some(())
    }

    fn list<T>(&mut self, close: char, item: impl Fn(&mut Self) -> Option<T>) -> Option<Vec<T>> {
        let mut items = Vec::new();
        while self.take(close).is_none() {
            if !items.is_empty() {
                self.take(',')?;
            }
            items.push(item(self)?);
        }
        Some(items)
    }

    fn string(&mut self) -> Option<String> {
        self.take('"')?;
        // An escape can be half of a character.
        let mut units = Vec::new();
        let mut characters = self.0.chars();
        loop {
            match characters.next()? {
                '"' => break,
                '\\' => units.push(match characters.next()? {
                    'u' => (0..4).try_fold(0, |unit, _| Some(unit << 4 | characters.next()?.to_digit(16)? as u16))?,
                    'b' => 0x08,
                    't' => 0x09,
                    'n' => 0x0a,
                    'f' => 0x0c,
                    'r' => 0x0d,
                    plain @ ('"' | '\\' | '/') => plain as u16,
                    _ => return None,
                }),
                plain => units.extend_from_slice(plain.encode_utf16(&mut [0; 2])),
            }
        }
        self.0 = characters.as_str();
        Some(String::from_utf16_lossy(&units))
    }
}
