//! Reads one word: its quotes, variables and substitutions.

use super::{
    Doubt,
    scanner::{SYNTAX, Scanner},
    word::{Letters, Origin},
};

const UNCLOSED: Doubt = "a quote is not closed";
const EVALUATES: Doubt = "it has an expansion that can run a variable's content";

impl<'a> Scanner<'a> {
    /// Reads a word, and gives it with its source.
    pub(super) fn letters(&mut self) -> Result<(Letters, &'a str), Doubt> {
        let (start, mut letters) = (self.at, Letters::default());
        while let Some(letter) = self.rest().chars().next() {
            let from = self.at;
            if self.eat("<(") || self.eat(">(") {
                self.substitution()?;
                letters.push(&self.source[from..self.at], Origin::Pipe);
            } else if " \t\n;&|<>()".contains(letter) || self.rest().starts_with("\\\n") {
                break;
            } else if self.eat("\\") {
                letters.push(self.next_letter().ok_or(SYNTAX)?, Origin::Quoted);
            } else if self.eat("'") {
                let (inside, _) = self.rest().split_once('\'').ok_or(UNCLOSED)?;
                letters.push(inside, Origin::Quoted);
                self.at += inside.len() + 1;
            } else if self.eat("$'") {
                self.c_string(&mut letters)?;
            } else if self.rest().starts_with("$\"") {
                return Err(SYNTAX);
            } else if self.eat("\"") {
                self.interpolated(&mut letters, true)?;
            } else if !self.expansion(&mut letters)? {
                letters.push(self.next_letter().ok_or(SYNTAX)?, Origin::Bare);
            }
        }
        if self.at == start { Err(SYNTAX) } else { Ok((letters, &self.source[start..self.at])) }
    }

    fn next_letter(&mut self) -> Option<&'a str> {
        let rest = self.rest();
        let length = rest.chars().next()?.len_utf8();
        self.at += length;
        Some(&rest[..length])
    }

    /// Reads the inside of double quotes, or else a here-document to its end.
    pub(super) fn interpolated(&mut self, letters: &mut Letters, is_quoted: bool) -> Result<(), Doubt> {
        loop {
            if self.eat("\\\n") || self.expansion(letters)? {
                continue;
            }
            match self.next_letter() {
                None if is_quoted => return Err(UNCLOSED),
                None => return Ok(()),
                Some("\"") if is_quoted => return Ok(()),
                Some("\\") if self.rest().starts_with(['$', '`', '"', '\\']) => {
                    letters.push(self.next_letter().ok_or(SYNTAX)?, Origin::Quoted);
                }
                Some(letter) => letters.push(letter, Origin::Quoted),
            }
        }
    }

    fn c_string(&mut self, letters: &mut Letters) -> Result<(), Doubt> {
        loop {
            match self.next_letter().ok_or(UNCLOSED)? {
                "'" => return Ok(()),
                "\\" => match self.next_letter().ok_or(UNCLOSED)? {
                    "n" => letters.push("\n", Origin::Quoted),
                    "r" => letters.push("\r", Origin::Quoted),
                    "t" => letters.push("\t", Origin::Quoted),
                    same @ ("\\" | "'" | "\"") => letters.push(same, Origin::Quoted),
                    code => letters.push(&format!("\\{code}"), Origin::Expansion),
                },
                letter => letters.push(letter, Origin::Quoted),
            }
        }
    }

    /// Reads an expansion, if one starts here.
    fn expansion(&mut self, letters: &mut Letters) -> Result<bool, Doubt> {
        let start = self.at;
        if self.eat("`") {
            self.backquoted()?;
        } else if self.eat("$((") {
            self.arithmetic()?;
        } else if self.eat("$(") {
            self.substitution()?;
        } else if self.eat("${") {
            let (inside, _) = self.rest().split_once('}').ok_or(UNCLOSED)?;
            if !is_inert_parameter(inside) {
                return Err(EVALUATES);
            }
            self.at += inside.len() + 1;
        } else if let Some(after) = self.rest().strip_prefix('$') {
            if after.starts_with('[') || after.starts_with("\\\n") {
                return Err(EVALUATES);
            }
            match parameter_length(after) {
                0 => return Ok(false),
                length => self.at += 1 + length,
            }
        } else {
            return Ok(false);
        }
        letters.push(&self.source[start..self.at], Origin::Expansion);
        self.outline[start..self.at].fill(b'.');
        Ok(true)
    }

    fn substitution(&mut self) -> Result<(), Doubt> {
        let start = self.at - 2;
        self.script(true)?;
        self.at += 1;
        self.outline[start..self.at].fill(b'.');
        Ok(())
    }

    fn backquoted(&mut self) -> Result<(), Doubt> {
        let (inside, _) = self.rest().split_once('`').ok_or(UNCLOSED)?;
        if inside.contains('\\') {
            return Err("it has a backslash between backquotes");
        }
        let whole = self.source;
        self.source = &whole[..self.at + inside.len()];
        self.script(false)?;
        self.source = whole;
        self.at += 1;
        Ok(())
    }

    /// Arithmetic evaluates the content of variables, substitutions included, so only numbers are accepted.
    fn arithmetic(&mut self) -> Result<(), Doubt> {
        let mut depth = 0_usize;
        while depth > 0 || !self.eat("))") {
            match self.next_letter().ok_or(UNCLOSED)? {
                "(" => depth += 1,
                ")" => depth = depth.checked_sub(1).ok_or(SYNTAX)?,
                letter if "0123456789+-*/% ".contains(letter) => {}
                _ => return Err(EVALUATES),
            }
        }
        Ok(())
    }
}

fn parameter_length(text: &str) -> usize {
    if text.starts_with(['?', '$', '!', '#', '@', '*', '-']) {
        return 1;
    }
    text.bytes().take_while(|byte| byte.is_ascii_alphanumeric() || *byte == b'_').count()
}

/// Whether `${inside}` only gives text: no indirection, assignment, arithmetic or nested quoting.
fn is_inert_parameter(inside: &str) -> bool {
    let inside = inside.strip_prefix('#').filter(|name| !name.is_empty()).unwrap_or(inside);
    let (name, rest) = inside.split_at(parameter_length(inside));
    let rest = match rest.as_bytes() {
        [b'[', b'0'..=b'9' | b'@' | b'*', b']', ..] => &rest[3..],
        _ => rest,
    };
    let is_known = ["-", ":-", "+", ":+", "#", "%", "/", "^", ","].iter().any(|operator| rest.starts_with(operator));
    let is_text = !rest.contains(['\'', '"', '\\', '`', '(', ')', '{', '[', '\n']);
    !name.is_empty() && name != "!" && (rest.is_empty() || (is_known && is_text))
}
