package condor

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"text/scanner"
)

// An expr is a ClassAd expression: an operator or a function with its arguments, an attribute, or a value.
type expr struct {
	op    string // in lower case; a function's ends in "("
	args  []*expr
	name  string // of an attribute, as it was written
	value any    // a bool, an int64, a float64 or a string; nil is undefined
}

const (
	maxExpression = 16 << 10
	maxNesting    = 32
)

type exprParser struct {
	scanner.Scanner
	kind  rune
	token string
	depth int
	err   error
}

func parseExpr(text string) (*expr, error) {
	if len(text) > maxExpression {
		return nil, errors.New("the expression is longer than 16 KiB, which is the limit")
	}
	p := &exprParser{}
	p.Init(strings.NewReader(text))
	p.Mode = scanner.ScanIdents | scanner.ScanFloats | scanner.ScanStrings
	p.Error = func(*scanner.Scanner, string) {} // a bad token fails below, and 08 and "\." are good here
	p.next()
	e := p.ternary()
	if p.kind != scanner.EOF {
		p.fail()
	}
	if p.err != nil {
		return nil, fmt.Errorf("%.200q is not an expression: %w", text, p.err)
	}
	return e, nil
}

func (p *exprParser) next() {
	p.kind = p.Scan()
	p.token = p.TokenText()
	for p.kind > 0 && slices.Contains([]string{"==", "!=", "<=", ">=", "&&", "||", "=?", "=!", "=?=", "=!=", "?:"}, p.token+string(p.Peek())) {
		p.token += string(p.Next())
	}
}

func (p *exprParser) fail() *expr {
	if p.err == nil && p.kind == scanner.EOF {
		p.err = errors.New("it ends too soon")
	} else if p.err == nil {
		p.err = fmt.Errorf("%.40s is out of place", p.token)
	}
	return &expr{}
}

func (p *exprParser) take(token string) bool {
	if p.err != nil || p.token != token {
		return false
	}
	p.next()
	return true
}

func (p *exprParser) expect(token string) {
	if !p.take(token) {
		p.fail()
	}
}

func (p *exprParser) ternary() *expr {
	if p.depth++; p.depth > maxNesting && p.err == nil {
		p.err = fmt.Errorf("it is nested more than %d deep", maxNesting)
	}
	defer func() { p.depth-- }()
	e := p.binary(1)
	if p.take("?:") {
		return &expr{op: "?:", args: []*expr{e, p.ternary()}}
	} else if !p.take("?") {
		return e
	}
	then := p.ternary()
	p.expect(":")
	return &expr{op: "ifthenelse(", args: []*expr{e, then, p.ternary()}}
}

// precedence is 0 for what is no binary operator.
func precedence(op string) int {
	switch op {
	case "||":
		return 1
	case "&&":
		return 2
	case "==", "!=", "=?=", "=!=", "is", "isnt":
		return 3
	case "<", "<=", ">", ">=":
		return 4
	case "+", "-":
		return 5
	case "*", "/", "%":
		return 6
	}
	return 0
}

func (p *exprParser) binary(least int) *expr {
	left := p.operand()
	for p.err == nil {
		op := strings.ToLower(p.token)
		level := precedence(op)
		if level < least {
			break
		}
		p.next()
		left = &expr{op: strings.NewReplacer("isnt", "=!=", "is", "=?=").Replace(op), args: []*expr{left, p.binary(level + 1)}}
	}
	return left
}

func (p *exprParser) operand() *expr {
	kind, token := p.kind, p.token
	switch {
	case p.err != nil:
		return &expr{}
	case p.take("!"):
		return &expr{op: "!", args: []*expr{p.operand()}}
	case p.take("-") || p.take("+"):
		return &expr{op: token, args: []*expr{{value: int64(0)}, p.operand()}}
	case p.take("("):
		defer p.expect(")")
		return p.ternary()
	case p.take("{"):
		return &expr{op: "{", args: p.list("}")}
	case kind == scanner.String && len(token) > 1 && strings.HasSuffix(token, `"`):
		p.next()
		return &expr{value: strings.ReplaceAll(token[1:len(token)-1], `\"`, `"`)}
	case kind == scanner.Ident:
		return p.named()
	}
	if n, err := strconv.ParseInt(token, 10, 64); err == nil {
		p.next()
		return &expr{value: n}
	} else if x, err := strconv.ParseFloat(token, 64); err == nil {
		p.next()
		return &expr{value: x}
	}
	return p.fail()
}

func (p *exprParser) named() *expr {
	name := p.token
	for p.next(); p.take("."); p.next() {
		name += "." + p.token
	}
	switch lower := strings.ToLower(name); {
	case p.take("("):
		return &expr{op: lower + "(", args: p.list(")")}
	case lower == "true" || lower == "false":
		return &expr{value: lower == "true"}
	case lower == "undefined":
		return &expr{}
	}
	return &expr{name: name}
}

func (p *exprParser) list(end string) (items []*expr) {
	for p.err == nil && !p.take(end) {
		if items != nil {
			p.expect(",")
		}
		items = append(items, p.ternary())
	}
	return items
}

// attribute returns an attribute's name in lower case, without MY. or TARGET.
func (e *expr) attribute() string {
	return strings.TrimPrefix(strings.TrimPrefix(strings.ToLower(e.name), "target."), "my.")
}

// stranger returns the first attribute that known lacks, or "".
func (e *expr) stranger(known attributes) string {
	if _, ok := known[e.attribute()]; !ok && e.name != "" {
		return e.name
	}
	for _, arg := range e.args {
		if name := arg.stranger(known); name != "" {
			return name
		}
	}
	return ""
}
