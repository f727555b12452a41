saga: ../choreography/car.yaml

inputs: {traveller: Ada, hotel: H1, api: "http://agency"}

cases:
  - name: the car is brought to the hotel
    given:
      rental: {json: {id: C1}}
    expect:
      status: completed
      sent:
        rental: {json: {deliver_to: H1}}
      outputs: {car: C1}

  - name: with no car, the others are told to cancel
    given:
      rental: {status: 409}
    expect:
      status: compensated
      calls: [rental, announce_failure]
