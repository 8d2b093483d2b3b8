package condor

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
)

// attributes are values by their names in lower case. Any other is undefined.
type attributes map[string]any

func evaluate(text string, known attributes) (any, error) {
	if n, err := strconv.ParseInt(text, 10, 64); err == nil {
		return n, nil
	}
	e, err := parseExpr(text)
	if err != nil {
		return nil, err
	}
	return e.evaluate(known)
}

// evaluateNumber evaluates what must be a number.
func evaluateNumber(text string, known attributes) (float64, error) {
	value, err := evaluate(text, known)
	x, ok := number(value)
	if err == nil && (!ok || !(math.Abs(x) < 1<<62)) {
		err = fmt.Errorf("%.200q is not a number", text)
	}
	return x, err
}

func number(value any) (float64, bool) {
	switch v := value.(type) {
	case int64:
		return float64(v), true
	case float64:
		return v, true
	case bool:
		if v {
			return 1, true
		}
		return 0, true
	}
	return 0, false
}

func isTrue(value any) bool {
	x, _ := number(value)
	return x != 0
}

// spell writes a value as a macro gives it.
func spell(value any) string {
	if value == nil {
		return "undefined"
	}
	return fmt.Sprint(value)
}

func (e *expr) evaluate(known attributes) (any, error) {
	if e.name != "" {
		return known[e.attribute()], nil
	} else if e.op == "" {
		return e.value, nil
	} else if e.op == "ifthenelse(" && len(e.args) == 3 {
		test, err := e.args[0].evaluate(known)
		if test == nil {
			return nil, err
		} else if isTrue(test) {
			return e.args[1].evaluate(known)
		}
		return e.args[2].evaluate(known)
	}
	args := e.args
	if len(args) == 1 && args[0].op == "{" { // as in max({1, 2})
		args = args[0].args
	}
	values := make([]any, len(args))
	for i, arg := range args {
		var err error
		if values[i], err = arg.evaluate(known); err != nil {
			return nil, err
		}
	}
	switch {
	case e.op == "!" && len(values) == 1 && values[0] != nil:
		return !isTrue(values[0]), nil
	case e.op == "!":
		return nil, nil
	case e.op == "{":
		return nil, errors.New("a list is understood only in min and max")
	case strings.HasSuffix(e.op, "("):
		return call(strings.TrimSuffix(e.op, "("), values)
	}
	return operate(e.op, values[0], values[1])
}

func operate(op string, a, b any) (any, error) {
	switch op {
	case "=?=":
		return a == b, nil
	case "=!=":
		return a != b, nil
	case "?:":
		return cmp.Or(a, b), nil
	case "&&", "||":
		decisive := op == "||"
		if a != nil && isTrue(a) == decisive || b != nil && isTrue(b) == decisive {
			return decisive, nil
		} else if a != nil && b != nil {
			return !decisive, nil
		}
	}
	if a == nil || b == nil {
		return nil, nil
	}
	x, aIsNumber := number(a)
	y, bIsNumber := number(b)
	order := cmp.Compare(x, y)
	if !aIsNumber && !bIsNumber && precedence(op) < precedence("+") {
		order = strings.Compare(strings.ToLower(spell(a)), strings.ToLower(spell(b)))
	} else if !aIsNumber || !bIsNumber {
		return nil, fmt.Errorf("%.40q %s %.40q mixes text and numbers", spell(a), op, spell(b))
	}
	switch op {
	case "==", "!=":
		return (order == 0) == (op == "=="), nil
	case "<", ">=":
		return (order < 0) == (op == "<"), nil
	case ">", "<=":
		return (order > 0) == (op == ">"), nil
	}
	i, aIsWhole := a.(int64)
	j, bIsWhole := b.(int64)
	switch whole := aIsWhole && bIsWhole; {
	case y == 0 && (op == "/" || op == "%"):
		return nil, errors.New("it divides by zero")
	case op == "%" && whole:
		return i % j, nil
	case op == "%":
		return math.Mod(x, y), nil
	case whole:
		return arithmetic(op, i, j), nil
	}
	return arithmetic(op, x, y), nil
}

func arithmetic[T int64 | float64](op string, a, b T) T {
	switch op {
	case "+":
		return a + b
	case "-":
		return a - b
	case "*":
		return a * b
	}
	return a / b
}

func call(function string, args []any) (any, error) {
	var first any
	if len(args) > 0 {
		first = args[0]
	}
	x, isNumber := number(first)
	switch function {
	case "isundefined":
		return first == nil, nil
	case "strcat", "string":
		var text strings.Builder
		for _, arg := range args {
			text.WriteString(spell(arg))
		}
		return text.String(), nil
	case "min", "max":
		if args = slices.DeleteFunc(args, func(arg any) bool { return arg == nil }); len(args) == 0 {
			return nil, nil
		}
		byNumber := func(a, b any) int {
			x, _ := number(a)
			y, _ := number(b)
			return cmp.Compare(x, y)
		}
		if function == "min" {
			return slices.MinFunc(args, byNumber), nil
		}
		return slices.MaxFunc(args, byNumber), nil
	case "int", "real", "floor", "ceiling", "round", "pow":
		if !isNumber {
			return nil, nil
		}
	}
	switch function {
	case "real":
		return x, nil
	case "int":
		return int64(x), nil
	case "floor":
		return int64(math.Floor(x)), nil
	case "ceiling":
		return int64(math.Ceil(x)), nil
	case "round":
		return int64(math.RoundToEven(x)), nil
	case "pow":
		y, _ := number(args[len(args)-1])
		return math.Pow(x, y), nil
	}
	return nil, fmt.Errorf("the function %.40s is not supported", function)
}
